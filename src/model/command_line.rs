//! The command that the admin typed, so that upkeel can say which one to type next.

#[derive(Clone, Debug, Default)]
pub struct CommandLine {
    pub program: String,
    pub arguments: Vec<String>,
}

impl CommandLine {
    pub fn of_this_process() -> Self {
        let mut words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
        Self { program: words.next().unwrap_or_default(), arguments: words.collect() }
    }

    /// The arguments that go on with the work, rather than start it over.
    pub fn resuming(&self) -> Vec<String> {
        self.without(&["--restart"], &[])
    }

    /// The arguments less some `switches`, and less some `options` with their values.
    pub fn without(&self, switches: &[&str], options: &[&str]) -> Vec<String> {
        let mut kept = Vec::new();
        let mut words = self.arguments.iter();
        while let Some(word) = words.next() {
            let has_its_value = word.split_once('=').is_some_and(|(name, _)| options.contains(&name));
            if options.contains(&word.as_str()) {
                words.next();
            } else if !has_its_value && !switches.contains(&word.as_str()) {
                kept.push(word.clone());
            }
        }
        kept
    }

    /// What an option was given, each time.
    pub fn values_of<'a>(&'a self, option: &'a str) -> impl Iterator<Item = &'a str> {
        self.arguments.iter().enumerate().filter_map(move |(place, word)| match word.strip_prefix(option)? {
            "" => self.arguments.get(place + 1).map(String::as_str),
            rest => rest.strip_prefix('='),
        })
    }

    /// This program with other arguments, quoted for a shell.
    pub fn with(&self, arguments: &[String]) -> String {
        let words = std::iter::once(&self.program).chain(arguments);
        shlex::try_join(words.map(String::as_str)).unwrap_or_default()
    }
}
