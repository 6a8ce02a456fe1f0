//! A plan as a change request.

use super::{brief, clean, plan};
use crate::{
    model::text,
    plan::{Brief, Plan},
};

const MOST_HOSTS: usize = 50;

/// Text that stays text in a paragraph and in a table's cell.
fn escaped(text: &str) -> String {
    let mut out = String::new();
    let text = clean(text);
    let mut letters = text.chars().peekable();
    let mut previous = ' ';
    while let Some(letter) = letters.next() {
        // Within a word, an underscore means nothing.
        let is_in_a_word = previous.is_alphanumeric() && letters.peek().is_some_and(|next| next.is_alphanumeric());
        match letter {
            '\n' | '\t' => out.push(' '),
            '_' if is_in_a_word => out.push(letter),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '#' | '&' | '~' | '$' => out.extend(['\\', letter]),
            _ => out.push(letter),
        }
        previous = letter;
    }
    out
}

fn table<const N: usize>(heads: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: String =
        rows.into_iter().map(|row| format!("| {} |\n", row.map(|cell| escaped(&cell)).join(" | "))).collect();
    if rows.is_empty() {
        return rows;
    }
    format!("| {} |\n|{}\n{rows}", heads.join(" | "), "---|".repeat(N))
}

fn section(out: &mut String, head: &str, body: &str) {
    if !body.is_empty() {
        out.push_str(&format!("\n## {head}\n\n{}\n", body.trim_end()));
    }
}

/// `verdict` says whether the plan can run, and what it leaves.
pub fn render(title: &str, verdict: &str, plan: &Plan) -> String {
    let mut out = format!("# {}\n\n{}\n", escaped(title), escaped(verdict));
    if let Some(brief) = &plan.brief {
        add_brief(&mut out, brief);
    }
    let findings = plan::alike(&plan.findings).into_iter().map(|(finding, hosts, _)| {
        let place = if hosts.is_empty() { "the cluster".into() } else { text::list(hosts, MOST_HOSTS) };
        [plan::severity(finding).into(), finding.check.clone(), place, finding.message.clone(), finding.fix.clone()]
    });
    let heads = ["Severity", "Check", "Where", "Finding", "What is done, or to do"];
    section(&mut out, "Findings", &table(heads, findings));
    for hop in plan.hops() {
        let suffix =
            hop.target.filter(|_| !plan.later.is_empty()).map(|target| format!(" to {target}")).unwrap_or_default();
        let mut rows = Vec::new();
        for (index, stage) in hop.stages.iter().enumerate() {
            let name = format!("{}. {}{}", index + 1, stage.name, plan::pace(stage));
            for (who, steps) in plan::parts(stage, MOST_HOSTS) {
                rows.push([name.clone(), who, steps]);
            }
        }
        section(&mut out, &format!("Steps{suffix}"), &table(["Stage", "Hosts", "Steps"], rows));
        let changes: String = plan::changes(hop).iter().map(|change| format!("- {}\n", escaped(change))).collect();
        section(&mut out, &format!("Objects and files that change{}", suffix.replace(" to ", " with ")), &changes);
    }
    out
}

fn add_brief(out: &mut String, brief: &Brief) {
    section(out, "Time", &escaped(&brief::estimate(brief)));
    for (head, rows) in [("Versions", &brief.versions), ("Images", &brief.images)] {
        let rows = rows.iter().map(|row| brief::cells(row, MOST_HOSTS));
        section(out, head, &table(["What", "Before", "After", "Hosts"], rows));
    }
    let add_ons = brief.add_ons.iter().map(brief::add_on_cells);
    section(out, "Add-ons", &table(["What", "Kind", "Version", "For Kubernetes"], add_ons));
    section(out, "The API", &escaped(&brief.api.detail));
    let workloads = brief
        .workloads
        .iter()
        .map(|one| [one.workload.clone(), format!("{} of {}", one.disturbed, one.replicas), brief::fate(one)]);
    section(out, "Workloads", &table(["Workload", "Pods disturbed", "It is"], workloads));
    // These sentences are upkeel's own, and their backquotes are meant.
    section(out, "The way back", &brief.way_back.iter().map(|sentence| format!("- {sentence}\n")).collect::<String>());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hosts_text_stays_in_its_cell_and_stays_text() {
        let rows = [["a|b\n# c".to_owned(), "<img src=x> [l](u) `x` _y_ wait_for\x1b".to_owned()]];
        let expected = r"| a\|b \# c | \<img src=x\> \[l\](u) \`x\` \_y\_ wait_for\\u{1b} |";
        assert_eq!(table(["A", "B"], rows), format!("| A | B |\n|---|---|\n{expected}\n"));
    }
}
