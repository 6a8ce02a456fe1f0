use super::*;

fn parse(text: &str, purpose: Purpose) -> Result<Playbook, InputError> {
    Playbook::parse(&Source::new("p.toml", text), purpose)
}

#[test]
fn hooks_surround_their_step_in_the_order_written() {
    let hook = |side: &str, name: &str| format!("[[hook]]\n{side} = \"drain\"\nname = \"{name}\"\nrun = \"true\"\n");
    let hooks = [hook("before", "a"), hook("after", "c"), hook("before", "b"), hook("after", "d")].concat();
    let playbook = parse(&format!("extends = \"upgrade\"\n{hooks}"), Purpose::Upgrade).unwrap();
    let workers = playbook.stages.iter().find(|stage| stage.name == "workers").unwrap();
    let names: Vec<&str> = workers.steps.iter().map(|step| step.planned.name.as_str()).collect();
    assert_eq!(names[..7], ["gate", "a", "b", "drain", "c", "d", "kubeadm-node"]);
}

#[test]
fn hosts_may_be_a_list() {
    let hosts = |hosts: &str| {
        let text = format!("[[stage]]\nname = 's'\nhosts = {hosts}\nstep = [{{ run = 'x' }}]");
        parse(&text, Purpose::Run).unwrap().stages.remove(0).hosts
    };
    assert_eq!(format!("{:?}", hosts("['a', 'b']")), format!("{:?}", hosts("'a,b'")));
}

#[test]
fn every_mistake_has_a_line_and_a_hint() {
    let mistakes = [
        "uses = \"drian\"",
        "uses = \"drain\"",
        "uses = \"kubelet\"",
        "uses = \"health\"\nname = \"other\"",
        "run = \"true\"\nname = \"drain\"",
        "run = \"true\"\nuses = \"health\"",
        "run = \"true\"\ntimout = \"1m\"",
        "run = \"true\"\ntimeout = \"soon\"",
        "run = \"true\"\nto = \"/etc/x\"",
        "run = \"true\"\nbefore = \"drain\"",
        "run = \"\"",
        "uses = \"health\"\n[[stage.step]]\nuses = \"health\"",
        "uses = \"copy\"\nfrom = \"/no/such/file\"\nto = \"/etc/x\"",
        "uses = \"wait\"\nrollout = \"pod/x\"",
        "run = \"true\"\nif = \"\"",
        "run = \"true\"\n[[on_failure]]\nuses = \"drain\"",
        "run = \"true\"\n[[hook]]\nafter = \"nothing\"\nrun = \"true\"",
    ];
    let errors = mistakes.map(|step| {
        parse(&format!("[[stage]]\nname = \"s\"\nhosts = \"all\"\n[[stage.step]]\n{step}"), Purpose::Run).unwrap_err()
    });
    assert!(errors.iter().all(|error| error.hint.is_some()));
    insta::assert_snapshot!(errors.map(|error| error.to_string()).join("\n"));
}

#[test]
fn unnamed_steps_are_numbered() {
    let playbook = parse("[[stage]]\nname = 's'\nhosts = 'all'\nstep = [{ run = 'a' }, { run = 'b' }]", Purpose::Run);
    assert_eq!(playbook.unwrap().steps().map(|step| step.name.as_str()).collect::<Vec<_>>(), ["run", "run-2"]);
}

#[test]
fn the_shipped_playbooks_parse() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("playbooks");
    let paths: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(paths.len() >= 4);
    for path in paths {
        let upgrades = path.file_name().unwrap().to_string_lossy().starts_with("upgrade");
        Playbook::read(&path, if upgrades { Purpose::Upgrade } else { Purpose::Run }).unwrap();
    }
}
