//! A text file that people write, and errors that point into it.

use std::{
    fmt,
    io::Read,
    ops::Range,
    path::{Path, PathBuf},
    time::Duration,
};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{
    InputError, clock, text,
    written::{self, Spanned},
};

/// The largest inventory or playbook that is read.
pub const MAX_BYTES: u64 = 4 << 20;

pub struct Source {
    pub path: PathBuf,
    pub text: String,
}

impl Source {
    pub fn new(path: impl Into<PathBuf>, text: &str) -> Self {
        Self { path: path.into(), text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n") }
    }

    /// Reads UTF-8, or UTF-16 with a byte order mark, with any line endings.
    pub fn read(path: &Path, max_bytes: u64) -> Result<Self, InputError> {
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
            .map_err(|error| InputError::file(path, format!("cannot read it: {error}")))?;
        if bytes.len() as u64 > max_bytes {
            return Err(InputError::file(path, format!("it is larger than the limit of {} MiB", max_bytes >> 20)));
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            let line = line_at(text.as_bytes(), text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
            return Err(InputError::line(path, line, "this is not UTF-8").hint("save it as UTF-8"));
        }
        Ok(Self::new(path, &text))
    }

    pub fn line(&self, span: &Range<usize>) -> usize {
        line_at(self.text.as_bytes(), span.start)
    }

    pub fn error(&self, span: Range<usize>, message: impl fmt::Display) -> InputError {
        InputError::line(&self.path, self.line(&span), message)
    }

    pub fn mistake(&self, span: Range<usize>, message: impl fmt::Display, hint: impl Into<String>) -> InputError {
        self.error(span, message).hint(hint)
    }

    pub fn toml<T: DeserializeOwned + JsonSchema>(&self, manual: &str) -> Result<T, InputError> {
        toml::from_str(&self.text).map_err(|error| self.explain(&error, &written::schema::<T>(), manual))
    }

    /// For a line that does not parse, names any character in it that looks like a space, or like nothing.
    pub fn odd_space(&self, line: usize, tabs_too: bool) -> Option<InputError> {
        let is_odd = |letter: &char| (tabs_too || *letter != '\t') && text::odd_space(*letter).is_some();
        let name = text::odd_space(self.text.lines().nth(line.checked_sub(1)?)?.chars().find(is_odd)?)?;
        Some(InputError::line(&self.path, line, format!("this line has {name}")).hint("type plain spaces instead"))
    }

    /// Refuses a file written for a newer upkeel.
    pub fn check_format(&self, format: Option<&Spanned<u32>>) -> Result<(), InputError> {
        match format {
            Some(format) if *format.get_ref() != 1 => Err(self.mistake(
                format.span(),
                format!("format {} is not known to this upkeel", format.get_ref()),
                "this release reads format 1",
            )),
            _ => Ok(()),
        }
    }

    pub fn duration(&self, value: &Spanned<String>) -> Result<Duration, InputError> {
        clock::parse(value.get_ref()).map_err(|why| self.mistake(value.span(), why, "write it like \"90s\" or \"15m\""))
    }

    /// A command for a shell. The hint is for one that is empty or holds a NUL.
    pub fn command(&self, value: &Spanned<String>, hint: &str) -> Result<String, InputError> {
        let text = value.get_ref();
        if text.trim().is_empty() || text.contains('\0') {
            return Err(self.mistake(value.span(), "this is not a command", hint));
        }
        Ok(text.clone())
    }

    /// The folder that this file's relative paths start from.
    pub fn folder(&self) -> PathBuf {
        let parent = self.path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        std::path::absolute(parent).unwrap_or_else(|_| parent.to_owned())
    }

    pub fn resolve(&self, path: &str) -> PathBuf {
        match (path.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => self.folder().join(path),
        }
    }
}

/// What a folder holds in the order of the names, less the hidden files that desktops and editors leave.
pub fn entries(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut paths = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        !name.starts_with('.') && !name.ends_with('~') && name != "Thumbs.db" && name != "desktop.ini"
    });
    paths.sort();
    Ok(paths)
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<String, InputError> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Source::read(file.path(), MAX_BYTES).map(|source| source.text)
    }

    fn utf16(bytes_of: fn(u16) -> [u8; 2]) -> Vec<u8> {
        "\u{feff}a\r\né\r\n".encode_utf16().flat_map(bytes_of).collect()
    }

    #[test]
    fn a_byte_order_mark_names_the_encoding() {
        for bytes in [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), "\u{feff}a\né\n".into()] {
            assert_eq!(read(&bytes).unwrap(), "a\né\n");
        }
    }

    #[test]
    fn what_cannot_be_decoded_has_a_line() {
        let cut_short = [utf16(u16::to_le_bytes), vec![b'x']].concat();
        for bytes in [b"a\nb\ncaf\xe9\n".to_vec(), cut_short] {
            let error = read(&bytes).unwrap_err();
            assert!(error.to_string().contains(":3: this is not UTF-8"), "{error}");
        }
    }
}
