//! One run's steps as bars, with a row for each host.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{span, when, word};
use crate::{
    history::RunLog,
    model::{Event, clock},
    report::clean,
};

pub fn render(run: &RunLog, is_one_of_several: bool) -> Option<Markup> {
    let (start, length) = span(run);
    let whole = length.as_secs_f64().max(0.1);
    let mut rows = BTreeMap::<&String, Vec<Markup>>::new();
    for (time, event) in run.events() {
        let Event::StepFinished { host, step, outcome, seconds, message, .. } = event else { continue };
        let left = (time.duration_since(start).as_secs_f64() - seconds).max(0.0) / whole * 100.0;
        let tip = clean(format!("{step}: {} in {seconds} s. {message}", word(outcome)).trim());
        let place = format!("left:{left:.2}%;width:{:.2}%", seconds / whole * 100.0);
        rows.entry(host)
            .or_default()
            .push(html! { span class=(word(outcome)) style=(place) title=(tip) { (clean(step)) } });
    }
    if rows.is_empty() {
        return None;
    }
    Some(html! {
        @if is_one_of_several {
            h3 { (clean(&run.header.subject)) ", from " (when(start)) } "\n"
        }
        div class="timeline" {
            @for (host, bars) in rows {
                "\n" b { (clean(host)) } div { @for bar in bars { (bar) } }
            }
            "\n" b {} p { @for quarter in 0..=4 { span { (clock::show(length / 4 * quarter)) } } }
        }
        "\n"
    })
}
