//! Takes commands and settings from the manual, so that tests run what it prints.

use super::lab::project;

/// The blocks of one language under a heading of a page, up to the next heading.
pub fn blocks(page: &str, heading: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(project(&format!("docs/{page}"))).unwrap();
    let (_, rest) = text.split_once(&format!("# {heading}\n")).unwrap_or_else(|| panic!("{page} lacks {heading:?}"));
    let section = rest.split("\n##").next().unwrap();
    section.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)).map(String::from).collect()
}

/// The lines of those blocks that run upkeel. A test has to run them all, so it says how many there are.
pub fn commands<const COUNT: usize>(page: &str, heading: &str) -> [String; COUNT] {
    let text = blocks(page, heading, "sh").concat();
    let lines: Vec<String> = text.lines().filter(|line| line.starts_with("upkeel ")).map(String::from).collect();
    lines.try_into().unwrap()
}

impl super::lab::Lab {
    /// Starts such a line, without the file that its output goes to. The manual calls the inventory prod.toml.
    pub fn start_as_printed(&self, line: &str, more: &[&str]) -> super::run::Run {
        let words = shlex::split(line.split('>').next().unwrap()).unwrap();
        self.start(&words[1..].iter().map(String::as_str).chain(more.iter().copied()).collect::<Vec<_>>())
    }
}
