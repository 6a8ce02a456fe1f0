use super::*;

fn parse(text: &str) -> Result<Inventory, InputError> {
    Inventory::parse(&Source::new("prod.toml", text))
}

fn names(text: &str) -> Vec<String> {
    parse(text).unwrap().hosts.into_iter().map(|host| host.name).collect()
}

#[test]
fn hosts_come_in_run_order_with_their_own_settings() {
    let inventory = parse(
        r#"workers = ["n[08:10]", { host = "gpu1", address = "[fd00::31]", port = 2222, user = "root" }]
           control_planes = ["b", "a"]
           [ssh]
           user = "ops""#,
    )
    .unwrap();
    let listed: Vec<_> =
        inventory.hosts.iter().map(|host| (host.name.as_str(), host.user.as_deref().unwrap())).collect();
    assert_eq!(listed, [("b", "ops"), ("a", "ops"), ("n08", "ops"), ("n09", "ops"), ("n10", "ops"), ("gpu1", "root")]);
    assert_eq!(inventory.hosts[5].address.as_deref(), Some("fd00::31"));
    assert_eq!(inventory.name, "prod");
}

#[test]
fn ranges_multiply_and_ipv6_is_not_a_range() {
    assert_eq!(names(r#"control_planes = ["r[a:b]-[0:4:4]"]"#), ["ra-0", "ra-4", "rb-0", "rb-4"]);
    assert_eq!(
        names(r#"control_planes = ["fd00::1", "[fd00::2]", "fd00::[3:4]"]"#),
        ["fd00::1", "fd00::2", "fd00::3", "fd00::4"]
    );
}

#[test]
fn a_host_may_come_with_its_user_and_addresses_as_a_range() {
    let host = &parse("control_planes = ['ops@m']\nssh.user = 'other'").unwrap().hosts[0];
    assert_eq!((host.name.as_str(), host.user.as_deref()), ("m", Some("ops")));
    for range in ["10.0.0.11-12", "10.0.0.11-10.0.0.12"] {
        assert_eq!(names(&format!("control_planes = ['{range}']")), ["10.0.0.11", "10.0.0.12"]);
    }
    let imported = parse("control_planes = [{ host = '10.0.0.1-2222', address = '10.0.0.1', port = 2222 }]").unwrap();
    assert_eq!("10.0.0.1-2222".parse::<Selector>().unwrap().resolve(&imported), Ok(["10.0.0.1-2222".into()].into()));
}

#[test]
fn another_tools_inventory_points_to_import() {
    for text in [
        "[kube_control_plane]\nm1",
        "all:\n  hosts:\n    m1: {ansible_host: 192.0.2.1}",
        "[masters]\nm1\n[workers]\nw1",
        "all:\n  children:\n    a:",
    ] {
        assert!(parse(text).unwrap_err().to_string().contains("upkeel inventory import"), "{text}");
    }
}

#[test]
fn files_are_read_as_editors_save_them() {
    let text = "\u{feff}control_planes = [\r\n  \"m\",\r\n]\r\n";
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("i.toml");
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        std::fs::write(&path, bytes).unwrap();
        assert_eq!(Inventory::read(&path).unwrap().hosts[0].name, "m");
    }
    std::fs::write(&path, vec![b'#'; source::MAX_BYTES as usize + 1]).unwrap();
    assert!(Inventory::read(&path).unwrap_err().message.contains("limit of 4 MiB"));
}

#[test]
fn every_mistake_has_a_line_and_a_hint() {
    let mistakes = [
        "wokers = []",
        "workers = [{ host = \"w\", adress = \"x\" }]",
        "workers = [\"M\"]",
        "workers = [\"w[1:3]\", \"w2\"]",
        "workers = [{ host = \"w\", address = \"m\" }]",
        "workers = [\"w[1:99999999999]\"]",
        "workers = [\"w[0:18446744073709551615][0:9]\"]",
        "workers = [\"w[9:1]\"]",
        "workers = [\"w[01:100]\"]",
        "workers = [\"-oProxyCommand=x\"]",
        "workers = [\"w:2222\"]",
        "workers = [{ host = \"w\", port = 70000 }]",
        "workers = [7]",
        "workers = [\"w\"",
        "format = 2",
        "rollout.max_unavailable = \"0%\"",
        "ssh.password = \"hunter2\"",
        "ssh.user = \"a;b\"",
        "kubeadm.skip_phases = [\"addon/kubeproxy\"]",
        "backup.recipient = \"AGE-SECRET-KEY-1\"",
        "timeouts.drain = \"15\"",
        "drain.wait_for = \"app in (a\"",
        "drain.leave = \"\"",
        "drain.patience = \"long\"",
        "rollout.canary = \"nobody\"",
        "rollout.soak = \"30\"",
        "os.reboot = \"if_needed\"",
        "os.upgrade = true",
        "runtime.containerd = 2.1",
        "ssh.port = \"22\"",
        "os.reboot = true",
        "timeouts.drain = 600",
        "name = prod",
        "name = “prod”",
        "workers = [\"10.0.0.1-10.0.1.9\"]",
        "workers = [\"{{ name }}\"]",
        "{% for host in hosts %}",
        "notify.command = \"\"",
    ];
    let errors = mistakes.map(|line| parse(&format!("control_planes = [\"m\"]\n{line}")).unwrap_err());
    assert!(errors.iter().all(|error| error.place.as_deref() == Some("prod.toml:2") && error.hint.is_some()));
    insta::assert_snapshot!(errors.map(|error| error.to_string()).join("\n"));
    assert_eq!(parse("workers = [\"w\"]").unwrap_err().message, "there is no control plane");
}

#[test]
fn the_host_limit_is_exact() {
    assert_eq!(names("control_planes = [\"m\"]\nworkers = [\"w[2:20000]\"]").len(), MAX_HOSTS);
    assert!(parse("control_planes = [\"m\"]\nworkers = [\"w[1:20000]\"]").is_err());
}

#[test]
fn selectors_take_groups_ranges_and_globs() {
    let inventory = parse("control_planes = [\"b\", \"a\"]\nworkers = [\"w[1:3]\", \"gpu\"]").unwrap();
    let select =
        |text: &str| text.parse::<Selector>()?.resolve(&inventory).map(|hosts| Vec::from_iter(hosts).join(" "));
    assert_eq!(select("master0,w[2:9]"), Ok("b w2 w3".into()));
    assert_eq!(select("other-control-planes,g*,etcd"), Ok("a gpu".into()));
    for text in ["workers,!gpu", "workers:!gpu", "w1\nw2\r\nw3\n", "w[1-3]", "w1, w2 w3", "!masters,!gpu"] {
        assert_eq!(select(text), Ok("w1 w2 w3".into()), "{text}");
    }
    assert!(select("workers,!gpu2").unwrap_err().contains("matches `gpu2`"));
    assert!(select("wokers").unwrap_err().contains("did you mean `workers`"));
}

#[test]
fn a_name_that_is_also_another_group_is_refused() {
    let choose = |hosts: &str, text: &str| {
        let inventory = parse(&format!("control_planes = {hosts}\nworkers = ['worker', 'w2']")).unwrap();
        text.parse::<Selector>()?.resolve_choice(&inventory).map(Vec::from_iter)
    };
    let reordered = "['master1', 'master0']";
    assert!(choose(reordered, "master0").unwrap_err().contains("also a group that has master1; write `master[0:0]`"));
    assert_eq!(choose(reordered, "master[0:0]").unwrap(), ["master0"]);
    assert_eq!(choose("['master0', 'master1']", "master0").unwrap(), ["master0"]);
    assert!(choose(reordered, "worker").unwrap_err().contains("`worker` is ambiguous"));
    assert_eq!(choose(reordered, "worke[r:r]").unwrap(), ["worker"]);
}

#[test]
fn consent_names_workloads_or_all() {
    use crate::model::consent::Consent;
    let consent = |value: &str| {
        let inventory = parse(&format!("control_planes = ['m']\ndrain.delete_emptydir_data = {value}"));
        inventory.map(|inventory| inventory.drain.delete_emptydir_data).map_err(|error| error.to_string())
    };
    assert_eq!([consent("true"), consent("false")], [Ok(Consent::All), Ok(Consent::default())]);
    let one = Ok(Consent::Workloads(["shop/cache".to_owned()].into()));
    assert_eq!([consent("['shop/cache']"), consent("' shop/cache'")], [one.clone(), one]);
    for wrong in ["'true'", "['cache']", "['shop/*']", "['shop/deployment/cache']"] {
        assert!(consent(wrong).unwrap_err().contains("NAMESPACE/NAME"), "{wrong}");
    }
    assert!(consent("1").unwrap_err().contains("delete_emptydir_data = [\"shop/cache\"] or true"));
}

#[test]
fn a_percentage_rounds_down_but_not_to_nothing() {
    assert_eq!([3, 19, 20].map(|hosts| MaxUnavailable::Percent(10).of(hosts)), [1, 1, 2]);
}

#[test]
fn a_character_that_looks_like_a_space_is_named() {
    for (text, name) in [
        ("control_planes =\u{a0}['m']", "a no-break space (U+00A0)"),
        ("\u{200b}control_planes = ['m']", "an invisible character (U+200B)"),
        ("control_planes = ['m\t1']", "a tab"),
        ("control_planes = ['m\u{a0}1']", "a no-break space"),
    ] {
        let error = parse(text).unwrap_err().to_string();
        assert!(error.starts_with("prod.toml:1: ") && error.contains(name), "{error}");
    }
    assert_eq!(names("\tcontrol_planes\t=\t['m'] #\u{a0}"), ["m"]);
}
