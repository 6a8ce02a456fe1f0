//! Reads Kubernetes objects from YAML and JSON files.

use std::path::Path;

use serde_json::Value;

use super::{entries, extension, is_note};
use crate::model::{InputError, Json, source::Source};

const MAX_BYTES: u64 = 64 << 20;
const DEEPEST_FOLDER: usize = 16;

/// The objects in a file, or in a folder's files in name order. Namespaces and definitions come first.
pub fn read(path: &Path) -> Result<Vec<Value>, InputError> {
    let mut objects = Vec::new();
    walk(path, 0, &mut objects)?;
    objects.sort_by_key(|object| {
        !matches!(object.get("kind").and_then(Value::as_str), Some("Namespace" | "CustomResourceDefinition"))
    });
    Ok(objects)
}

fn walk(path: &Path, depth: usize, objects: &mut Vec<Value>) -> Result<(), InputError> {
    if path.is_dir() {
        if depth == DEEPEST_FOLDER {
            return Err(
                InputError::file(path, "folders are nested too deeply").hint("look for a link to a parent folder")
            );
        }
        return entries(path)?.iter().filter(|path| !is_note(path)).try_for_each(|path| walk(path, depth + 1, objects));
    }
    if depth > 0 && !matches!(extension(path).as_str(), "yaml" | "yml" | "json") {
        return Err(InputError::file(path, "this is not a manifest").hint("name it .yaml, .yml or .json, or remove it"));
    }
    for (index, document) in documents(&Source::read(path, MAX_BYTES)?)?.into_iter().enumerate() {
        let is_list = document.get("kind").and_then(Value::as_str).is_some_and(|kind| kind.ends_with("List"));
        let listed = document.get("items").and_then(Value::as_array).filter(|_| is_list).cloned();
        for object in listed.unwrap_or_else(|| vec![document]) {
            let lacks = |field: &&str| object.text(field).is_none_or(str::is_empty);
            if let Some(field) = ["/apiVersion", "/kind", "/metadata/name"].into_iter().find(lacks) {
                let message =
                    format!("document {} has no {}", index + 1, field.trim_start_matches('/').replace('/', "."));
                return Err(
                    InputError::file(path, message).hint("every object needs apiVersion, kind and metadata.name")
                );
            }
            objects.push(object);
        }
    }
    Ok(())
}

/// The documents of a YAML or JSON file, less the empty ones. `0644` is octal, as it is for kubectl.
pub fn documents(source: &Source) -> Result<Vec<Value>, InputError> {
    let budget = serde_saphyr::budget! { max_nodes: 20_000_000, max_events: 60_000_000, max_documents: 100_000 };
    let options = serde_saphyr::options! { legacy_octal_numbers: true, with_snippet: false, budget: budget };
    let mut documents: Vec<Value> =
        serde_saphyr::from_multiple_with_options(&source.text, options).map_err(|error| {
            let line = error.location().map_or(1, |location| location.line() as usize);
            InputError::line(&source.path, line, format!("this is not valid YAML: {error}"))
                .hint("check the indentation and quotes")
        })?;
    documents.retain(|document| !document.is_null());
    Ok(documents)
}
