//! `bundle create` and `bundle verify`, against a real registry and file server on loopback.

use crate::harness::{
    lab::{NEW, attempt},
    mirror::{LOGIN, Mirror},
    run::upkeel,
};

/// An image with a build for each of two architectures.
const TWO_BUILDS: &str = r#"url=http://$LOGIN@$REGISTRY/v2/k8s/pause; oci=application/vnd.oci.image
    put() { curl -sSf -X PUT -H "Content-Type: $oci.$1.v1+json" --data-binary @$2 $url/manifests/$3; }
    about() { echo "\"mediaType\": \"$oci.$1.v1+json\", \"digest\": \"sha256:$(sha256sum <$2 | cut -c1-64)\", \"size\": $(stat -c %s $2)"; }
    for arch in arm64 amd64; do
      echo "{\"architecture\": \"$arch\", \"os\": \"linux\", \"rootfs\": {\"type\": \"layers\", \"diff_ids\": []}}" >config
      upload=$(curl -sSf -X POST -o /dev/null -w '%header{location}' $url/blobs/uploads/)
      curl -sSf -u $LOGIN -X PUT -H 'Content-Type: application/octet-stream' --data-binary @config "$upload&digest=sha256:$(sha256sum <config | cut -c1-64)"
      echo "{\"schemaVersion\": 2, \"mediaType\": \"$oci.manifest.v1+json\", \"config\": {$(about config config)}, \"layers\": []}" >manifest
      put manifest manifest $arch
      entries="${entries:+$entries,} {$(about manifest manifest), \"platform\": {\"os\": \"linux\", \"architecture\": \"$arch\"}}"
    done
    echo "{\"schemaVersion\": 2, \"mediaType\": \"$oci.index.v1+json\", \"manifests\": [$entries]}" >index; put index index both"#;

#[test]
#[ignore = "needs root and the lab's releases; see docs/testing.md"]
fn a_bundle_is_downloaded_resumed_and_verified() {
    let mirror = Mirror::start("127.0.0.1", true);
    mirror.publish(NEW);
    mirror.shell(TWO_BUILDS);
    let (files, registry) = (format!("http://{}", mirror.files), format!("http://{}/k8s", mirror.registry));
    let create = |environment: &[(&str, &str)], binaries: &str| {
        let mut command = upkeel();
        command.args([
            "bundle",
            "create",
            "out",
            "--to",
            NEW,
            "--registry",
            &registry,
            "--binaries",
            &format!("{binaries}/release"),
        ]);
        command.args(["--image", "registry.k8s.io/pause:both"]).current_dir(&mirror.folder);
        attempt(command.env("DOCKER_CONFIG", "docker").envs(environment.iter().copied()))
    };
    let verify = |name| attempt(upkeel().args(["bundle", "verify", name]).current_dir(&mirror.folder));
    let login = [("UPKEEL_MIRROR_LOGIN", LOGIN)];
    assert!(create(&[], &files).unwrap_err().contains("it wants a login"));
    assert!(verify("out").unwrap_err().contains("not downloaded to its end"));

    let bin = format!("bin=release/{NEW}/bin/linux/amd64");
    mirror.shell(&format!("{bin}; mv $bin/kubectl real; echo altered >$bin/kubectl"));
    assert!(create(&login, &files).unwrap_err().contains("kubectl does not match its checksum"));
    mirror.shell(&format!(
        "{bin}; mv real $bin/kubectl; head -c 1000000 $bin/kubectl >out/.unfinished/$(cat $bin/kubectl.sha256)"
    ));
    // nginx answers a proxy's requests too, and nothing listens where these are addressed.
    let proxied = [login[0], ("http_proxy", &files), ("no_proxy", "127.0.0.1")];
    let made = create(&proxied, "http://127.0.0.2:1").unwrap();
    assert!(
        made.contains("11 items of v1.33.4, and every file matches")
            && made.contains("registry.k8s.io/coredns/coredns:"),
        "{made}"
    );
    assert!(
        mirror
            .shell("grep ^206 access.log")
            .contains("GET http://127.0.0.2:1/release/v1.33.4/bin/linux/amd64/kubectl ")
    );
    mirror.shell("cd out; sha256sum -c SHA256SUMS; skopeo inspect oci-archive:$(ls images/*both*) | grep -q '\"Architecture\": \"amd64\"'");

    // The binaries are there now, so only the registry is asked, with the login that docker keeps.
    mirror.shell("rm out/images/*kube-proxy*");
    assert!(create(&[], &files).unwrap_err().contains("the registry refuses the login"));
    mirror.shell(r#"mkdir docker; echo "{\"auths\": {\"$REGISTRY\": {\"auth\": \"$(printf $LOGIN | base64)\"}}}" >docker/config.json"#);
    assert_eq!(create(&[], &files).unwrap(), made);

    for (harm, named) in [
        ("cp --remove-destination /bin/true bin/amd64/kubelet", "bin/amd64/kubelet does not match its checksum"),
        (
            "f=$(ls images/*etcd*); head -c 99999 $f >x; mv x $f",
            "etcd_3.5.21-0-amd64.tar: this is not a whole image archive",
        ),
        (
            "rm images/*scheduler*; sed -i /scheduler/d SHA256SUMS",
            "lacks registry.k8s.io/kube-scheduler:v1.33.4 for amd64",
        ),
        ("rm SHA256SUMS", "lacks its SHA256SUMS"),
    ] {
        mirror.shell(&format!("rm -rf copy; cp -al out copy; cd copy; {harm}"));
        let refusal = verify("copy").unwrap_err();
        assert!(refusal.contains(named), "{refusal}");
    }
}
