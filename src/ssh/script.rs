//! A shell script with its arguments, as text for a shell's standard input.
//!
//! Sent that way, they appear in no process list and no sudo log.

use super::Error;

#[derive(Clone)]
pub struct Script {
    pub name: &'static str,
    text: &'static str,
    variables: Vec<(&'static str, String)>,
    arguments: Vec<String>,
}

impl Script {
    pub fn new(name: &'static str, text: &'static str) -> Self {
        Self { name, text, variables: vec![], arguments: vec![] }
    }

    /// Gives it a shell variable, which its commands do not inherit.
    pub fn set(mut self, variable: &'static str, value: impl ToString) -> Self {
        self.variables.push((variable, value.to_string()));
        self
    }

    pub fn arg(mut self, argument: impl ToString) -> Self {
        self.arguments.push(argument.to_string());
        self
    }

    pub fn args(self, arguments: impl IntoIterator<Item = impl ToString>) -> Self {
        arguments.into_iter().fold(self, Self::arg)
    }

    #[cfg(test)]
    pub fn arguments(&self) -> &[String] {
        &self.arguments
    }

    pub fn text(&self) -> &'static str {
        self.text
    }

    /// The whole as one program. The shell has read all of it before `first` runs.
    pub fn program(&self, first: &str) -> Result<String, Error> {
        Ok(format!("{}{first}; {}; exit\n", self.definition("upkeel"), self.invocation("upkeel")?))
    }

    /// Makes it a shell function of this name.
    pub(super) fn definition(&self, function: &str) -> String {
        format!("{function}() {{\n{}\n}}\n", self.text)
    }

    pub(super) fn invocation(&self, function: &str) -> Result<String, Error> {
        let arguments = self.arguments.iter().map(|argument| quote(argument)).collect::<Result<Vec<_>, _>>()?;
        let mut text = String::new();
        for (variable, value) in &self.variables {
            text.push_str(&format!("{variable}={}; ", quote(value)?));
        }
        Ok(format!("{text}{function} {}", arguments.join(" ")))
    }
}

pub fn quote(text: &str) -> Result<String, Error> {
    shlex::try_quote(text).map(Into::into).map_err(|_| Error::Local("a value for a command holds a NUL byte".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_stay_text() {
        let awkward = ["", "a b", "'\"\\", "$(echo no) `no` *", "line\nbreak", "}; exit 3", "é!"];
        let program = Script::new("test", "printf '%s\\0' \"$@\"").args(awkward).program(":").unwrap();
        let output = std::process::Command::new("sh").arg("-c").arg(program).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), awkward.map(|text| format!("{text}\0")).concat());
    }

    #[test]
    fn variables_stay_text_and_out_of_the_environment() {
        let awkward = "'\"\\ $(echo no) *\n}; exit 3";
        let script = Script::new("test", "printf %s \"$named\"; printenv named").set("named", awkward);
        let output = std::process::Command::new("sh").arg("-c").arg(script.program(":").unwrap()).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), awkward);
    }
}
