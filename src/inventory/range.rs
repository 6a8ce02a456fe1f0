//! Host ranges: `rack[1:2]-n[01:40]`, `n[01-40]`, `n[a:f]`, `n[0:10:2]`, `10.0.0.11-19`.

use std::net::Ipv4Addr;

enum Part<'a> {
    Text(&'a str),
    Range { from: u64, step: u64, count: u64, width: usize, letters: bool },
}

/// A name whose size is known before it is expanded.
pub struct Pattern<'a>(Vec<Part<'a>>);

impl<'a> Pattern<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('[') {
            let (inside, after) = after.split_once(']').ok_or("a `[` is never closed")?;
            parts.extend([Part::Text(before), range(inside)?]);
            rest = after;
        }
        parts.push(Part::Text(rest));
        Ok(Self(parts))
    }

    pub fn count(&self) -> usize {
        let counts = self.0.iter().map(|part| if let Part::Range { count, .. } = part { *count } else { 1 });
        usize::try_from(counts.fold(1, u64::saturating_mul)).unwrap_or(usize::MAX)
    }

    pub fn expand(&self) -> Vec<String> {
        self.0.iter().fold(vec![String::new()], |names, part| {
            let endings: Vec<String> = match *part {
                Part::Text(text) => vec![text.to_owned()],
                Part::Range { from, step, count, width, letters } => (0..count)
                    .map(|index| from + index * step)
                    .map(|n| if letters { char::from(n as u8).to_string() } else { format!("{n:0width$}") })
                    .collect(),
            };
            names.iter().flat_map(|name| endings.iter().map(move |ending| format!("{name}{ending}"))).collect()
        })
    }
}

/// Spells a range of IPv4 addresses, `10.0.0.11-19` or `10.0.0.11-10.0.0.19`, as any other. Other text stays as it is.
pub fn in_brackets(text: &str) -> Result<String, String> {
    let Some((first, last)) = text.split_once('-') else { return Ok(text.into()) };
    let Ok([a, b, c, from]) = first.parse::<Ipv4Addr>().map(|address| address.octets()) else { return Ok(text.into()) };
    if !last.chars().all(|letter| letter.is_ascii_digit() || letter == '.') {
        return Ok(text.into());
    }
    let network = format!("{a}.{b}.{c}.");
    match last.strip_prefix(&network).unwrap_or(last).parse::<u8>() {
        Ok(to) => Ok(format!("{network}[{from}:{to}]")),
        Err(_) => Err(format!("in `{text}`, only the last number of the address may differ, up to 255")),
    }
}

fn range(inside: &str) -> Result<Part<'static>, String> {
    let bad = || format!("`[{inside}]` is not a range");
    let (begin, end, step) = match inside.split([':', '-']).collect::<Vec<_>>()[..] {
        [begin, end] => (begin, end, "1"),
        [begin, end, step] => (begin, end, step),
        _ => return Err(bad()),
    };
    let number = |text: &str| text.bytes().all(|b| b.is_ascii_digit()).then(|| text.parse::<u64>().ok()).flatten();
    let step = number(step).filter(|&step| step > 0).ok_or_else(bad)?;
    let begin = if begin.is_empty() { "0" } else { begin };
    let (from, to, letters) = match (begin.as_bytes(), end.as_bytes()) {
        ([from @ b'a'..=b'z'], [to @ b'a'..=b'z']) | ([from @ b'A'..=b'Z'], [to @ b'A'..=b'Z']) => {
            (u64::from(*from), u64::from(*to), true)
        }
        _ => (number(begin).ok_or_else(bad)?, number(end).ok_or_else(bad)?, false),
    };
    let padded = begin.len() > 1 && begin.starts_with('0');
    if padded && begin.len() != end.len() {
        return Err(format!("the two ends of `[{inside}]` must have the same number of digits"));
    }
    let span = to.checked_sub(from).ok_or_else(|| format!("`[{inside}]` runs backwards"))?;
    Ok(Part::Range {
        from,
        step,
        count: (span / step).saturating_add(1),
        width: if padded { begin.len() } else { 0 },
        letters,
    })
}
