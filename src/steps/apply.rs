//! Applies objects server-side, and waits for their rollouts.

use serde_json::Value;

use super::wait::{self, met};
use crate::{
    cluster::{Cluster, describe},
    engine::{Context, Done},
    model::{Failure, text},
};

pub async fn run(context: &Context, cluster: &Cluster, objects: &[Value]) -> Result<Done, Failure> {
    let mut taken_over = Vec::new();
    for object in objects {
        let name = describe(object);
        let conflict = wait::retry(context, || cluster.apply(object))
            .await
            .map_err(|failure| failure.and(format!("that was for {name}")))?;
        context.output(format!("applied {name}"));
        if let Some(conflict) = conflict {
            context.output(format!("overwrote in {name}: {conflict}"));
            taken_over.push(name);
        }
    }
    for object in objects {
        wait::retry(context, || async { met(cluster.rolled_out(object).await?) }).await?;
    }
    let overwrote = if taken_over.is_empty() {
        String::new()
    } else {
        format!(", overwriting others' fields in {}", text::list(taken_over, 5))
    };
    Ok(Done::Ok(format!("applied {}{overwrote}", text::list(objects.iter().map(describe), 2))))
}
