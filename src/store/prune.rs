//! Lets old files on the laptop go. It touches only what upkeel wrote, and a failure only leaves them for the next time.

use std::{fs, path::Path, time::Duration};

use crate::model::{Version, source::entries};

const OLD: Duration = Duration::from_secs(90 * 24 * 3600);
const RUNS: usize = 50;
const COPIES: usize = 5;

fn is_old(path: &Path) -> bool {
    let modified = path.symlink_metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > OLD))
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Of a cluster's runs, those that are both old and not among the newest.
pub fn runs(cluster: &Path) {
    let all = entries(cluster).unwrap_or_default().into_iter().filter(|run| run.join("run.json").exists());
    all.rev().skip(RUNS).filter(|run| is_old(run)).for_each(|run| drop(fs::remove_dir_all(run)));
}

/// Downloads that nothing has used for a long time.
pub fn downloads(cache: &Path) {
    let all = entries(cache).unwrap_or_default().into_iter().filter(|bundle| name(bundle).parse::<Version>().is_ok());
    all.filter(|bundle| is_old(bundle)).for_each(|bundle| drop(fs::remove_dir_all(bundle)));
}

/// Makes room for a copy that has just been finished, among the old copies of its host and kind.
pub(super) fn copies(new: &Path) {
    let of_a_hop = |path: &Path| name(path).contains("-before-");
    let all = new.parent().and_then(|folder| entries(folder).ok()).unwrap_or_default().into_iter();
    let others = all.filter(|copy| copy != new && name(copy).ends_with(".tar.age") && of_a_hop(copy) == of_a_hop(new));
    others.rev().skip(COPIES - 1).filter(|copy| is_old(copy)).for_each(|copy| drop(fs::remove_file(copy)));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make(folder: &Path, name: &str, inside: Option<&str>, old: bool) {
        let path = folder.join(name);
        inside.iter().for_each(|_| fs::create_dir(&path).unwrap());
        fs::write(inside.map_or(path.clone(), |file| path.join(file)), "").unwrap();
        let age = if old { OLD * 2 } else { OLD / 2 };
        fs::File::open(path).unwrap().set_modified(std::time::SystemTime::now() - age).unwrap();
    }

    fn left(folder: &Path) -> Vec<String> {
        entries(folder).unwrap().iter().map(|path| name(path).to_owned()).collect()
    }

    #[test]
    fn only_what_is_ours_old_and_surplus_goes() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        (0..RUNS + 3).for_each(|n| make(folder, &format!("{n:03}"), Some("run.json"), n != 1));
        make(folder, "-notes", Some("mine"), true);
        runs(folder);
        assert_eq!(
            (left(folder).len(), &left(folder)[..3]),
            (RUNS + 2, &["-notes", "001", "003"].map(String::from)[..])
        );

        make(folder, "v1.30.1", Some("SHA256SUMS"), true);
        make(folder, "v1.31.1", Some("SHA256SUMS"), false);
        downloads(folder);
        assert_eq!(left(folder)[RUNS + 2..], ["v1.31.1"]);
    }

    #[test]
    fn snapshots_never_displace_a_hops_copy_or_the_new_one() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        make(folder, "0-before-v1.33.4.tar.age", None, true);
        (1..=8).for_each(|n| make(folder, &format!("{n}-snapshot.tar.age"), None, n != 3));
        // A host's clock can be wrong, so the new one need not sort last.
        copies(&folder.join("1-snapshot.tar.age"));
        assert_eq!(left(folder).iter().flat_map(|name| name.chars().next()).collect::<String>(), "0135678");
    }
}
