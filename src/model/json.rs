//! Reads loosely typed documents by JSON pointer.

use serde_json::Value;

pub trait Json {
    /// The string at `pointer`, if that is what is there.
    fn text(&self, pointer: &str) -> Option<&str>;

    /// The list at `pointer`. Anything else counts as an empty one.
    fn items(&self, pointer: &str) -> &[Value];
}

impl Json for Value {
    fn text(&self, pointer: &str) -> Option<&str> {
        self.pointer(pointer)?.as_str()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }
}
