//! A manifest on trial is the live one with another image and one more flag. All else stays as the admin has it.

use serde_json::Value;

use crate::{
    facts::{EMULATION_FLAG, ManifestFile, command, flag_name},
    model::{Json, Version},
};

const CONTAINER: &str = "/spec/containers/0";

pub fn image(file: &ManifestFile) -> &str {
    file.pod.text("/spec/containers/0/image").unwrap_or_default()
}

/// The error says what in the manifest stands in the way, in words that can follow its name.
pub fn on_trial(live: &ManifestFile, image: &str, emulated: Version) -> Result<ManifestFile, String> {
    if command(&live.pod).iter().any(|word| flag_name(word) == EMULATION_FLAG) {
        return Err(format!("has a {EMULATION_FLAG} of its own"));
    }
    let mut file = live.clone();
    let program = live.pod.text("/spec/containers/0/command/0").and_then(|path| path.rsplit('/').next());
    let container = file.pod.pointer_mut(CONTAINER).and_then(Value::as_object_mut);
    let Some(container) = container.filter(|_| program == Some(live.component())) else {
        return Err(format!("does not start {} itself in its first container", live.component()));
    };
    container.insert("image".into(), image.into());
    if let Some(Value::Array(words)) = container.get_mut("command") {
        words.insert(1, format!("{EMULATION_FLAG}={}", emulated.minor_release()).into());
    }
    Ok(file)
}
