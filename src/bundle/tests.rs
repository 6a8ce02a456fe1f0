use std::{fs, io::Write};

use serde_json::json;

use super::*;

fn tar(files: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, data) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(data.len() as u64);
        builder.append_data(&mut header, name, data.as_slice()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn oci(annotations: serde_json::Value) -> Vec<(String, Vec<u8>)> {
    let mut files = vec![];
    let mut blob = |data: Vec<u8>| {
        let digest = checksum::sha256(data.as_slice()).unwrap().1;
        files.push((format!("blobs/sha256/{digest}"), data));
        json!({"digest": format!("sha256:{digest}")})
    };
    let layer = blob(vec![7; 5000]);
    let config = blob(br#"{"architecture": "arm64"}"#.to_vec());
    let manifest = blob(json!({"config": config, "layers": [layer]}).to_string().into());
    let mut index = blob(json!({"manifests": [{"digest": "sha256:absent"}, manifest]}).to_string().into());
    index["annotations"] = annotations;
    files.push(("index.json".into(), json!({"manifests": [index]}).to_string().into()));
    files.push(("oci-layout".into(), b"{}".to_vec()));
    files
}

fn named() -> Vec<(String, Vec<u8>)> {
    oci(json!({"io.containerd.image.name": "registry.k8s.io/kube-proxy:v1.33.4"}))
}

fn read(files: &[(&str, &[u8])]) -> Result<Bundle, InputError> {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("bin")).unwrap();
    for (name, data) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, data).unwrap();
    }
    Bundle::read(folder.path())
}

fn refusal(files: &[(&str, &[u8])]) -> String {
    read(files).unwrap_err().to_string()
}

#[test]
fn reads_oci_and_gzipped_docker_archives() {
    let manifest = json!([{"Config": "c.json", "RepoTags": ["busybox:1"], "Layers": ["l/layer.tar"]}]);
    let docker = tar(&[
        ("c.json".into(), br#"{"architecture": "amd64"}"#.to_vec()),
        ("l/layer.tar".into(), vec![0; 9]),
        ("manifest.json".into(), manifest.to_string().into()),
    ]);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&docker).unwrap();
    let files: [(&str, &[u8]); 3] =
        [("images/a.tar", &tar(&named())), ("images/b.tgz", &gzip.finish().unwrap()), ("images/.DS_Store", b"x")];
    let bundle = read(&files).unwrap();
    let on = |arch| bundle.contents.images(arch).map(|(a, image)| (image.name.as_str(), a.gzipped)).collect::<Vec<_>>();
    assert_eq!(on("arm64"), [("registry.k8s.io/kube-proxy:v1.33.4", false)]);
    assert_eq!(on("amd64"), [("docker.io/library/busybox:1", true)]);
    assert_eq!(bundle.likely_version(), Some(Version::new(1, 33, 4)));
}

#[test]
fn refuses_a_damaged_or_nameless_archive() {
    let whole = tar(&named());
    assert!(refusal(&[("images/a.tar", &whole[..3000])]).contains("a.tar: this is not a whole image archive"));
    let mut altered = whole.clone();
    altered[1000] ^= 1;
    assert!(refusal(&[("images/a.tar", &altered)]).contains("does not match its digest"));
    assert!(refusal(&[("images/a.tar", &tar(&named()[1..]))]).contains("lacks its layer"));
    let bare = tar(&oci(json!({"org.opencontainers.image.ref.name": "v1.33.4"})));
    assert!(refusal(&[("images/a.tar", &bare)]).contains("no image in this archive has a name"));
}

/// A program for this machine number, with one segment that reaches to its end.
fn program(machine: u8) -> Vec<u8> {
    let mut bytes = b"\x7fELF\x02\x01\x01".to_vec();
    bytes.resize(200, 0);
    // The machine, the segments' place, size and number, and the segment's length.
    for (place, value) in [(18, machine), (32, 64), (54, 56), (56, 1), (96, 200)] {
        bytes[place] = value;
    }
    bytes
}

#[test]
fn a_program_that_is_cut_short_is_refused_without_a_checksum() {
    for length in [199, 100, 20] {
        assert!(refusal(&[("bin/kubelet", &program(62)[..length])]).contains("cut short"), "{length}");
    }
}

#[test]
fn binaries_are_matched_to_hosts_by_their_headers() {
    let (amd, arm) = (program(62), program(183));
    let contents = read(&[("bin/kubeadm", &amd), ("bin/arm64/kubelet", &arm)]).unwrap().contents;
    assert!(
        contents.binary(Program::Kubeadm, "amd64").is_some() && contents.binary(Program::Kubeadm, "arm64").is_none()
    );
    assert!(
        contents.binary(Program::Kubelet, "arm64").is_some() && contents.binary(Program::Kubelet, "amd64").is_none()
    );
    assert!(refusal(&[("bin/kubectl", b"\xcf\xfa\xed\xfe")]).contains("not a Linux program"));
}

#[test]
fn checksums_must_match_and_cover_every_artifact() {
    let sum = checksum::sha256(&b"#!x"[..]).unwrap().1;
    for line in
        [format!("\u{feff}{} *.\\bin\\kubeadm\r\n", sum.to_uppercase()), format!("SHA256 (bin/kubeadm) = {sum}")]
    {
        let sums = ("SHA256SUMS", line.as_bytes());
        read(&[("bin/kubeadm", b"#!x"), sums]).unwrap();
        assert!(refusal(&[("bin/kubeadm", b"#!y"), sums]).contains("SHA256SUMS:1: bin/kubeadm does not match"));
        assert!(refusal(&[("bin/kubeadm", b"#!x"), ("bin/kubelet", b"#!x"), sums]).contains("does not list this file"));
    }
    assert!(refusal(&[("SHA256SUMS", format!("{sum}  ../x").as_bytes())]).contains("a path inside the bundle"));
}

#[test]
fn manifests_are_read_as_kubectl_reads_them() {
    let yaml = "---\n# nothing\n---\napiVersion: v1\nkind: Pod\nmetadata: {name: p}\nmode: 0644\n---\n\
                {apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Namespace, metadata: {name: ns}}]}";
    let objects = read(&[("manifests/deep/a.yaml", yaml.as_bytes())]).unwrap().manifests;
    assert_eq!((objects.len(), &objects[0]["kind"], &objects[1]["mode"]), (2, &json!("Namespace"), &json!(420)));
    assert!(refusal(&[("manifests/a.yaml", b"kind: Pod\napiVersion: v1")]).contains("has no metadata.name"));
    assert!(refusal(&[("manifests/a.yaml", b"a: b\nc: d: e\n")]).contains("a.yaml:2: this is not valid YAML"));
}

#[test]
fn a_patch_that_kubeadm_would_ignore_is_refused() {
    assert_eq!(read(&[("patches/etcd0+merge.yaml", b"a: b\r\n")]).unwrap().patches.0["etcd0+merge.yaml"], "a: b\n");
    for name in ["patches/apiserver.yaml", "patches/etcd.yml", "patches/etcd+jsn.json"] {
        assert!(refusal(&[(name, b"{}")]).contains("kubeadm would ignore"), "{name}");
    }
}
