//! A site's own mirror: Debian's docker-registry for images, and nginx for binaries and packages.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    process::{Child, Command, Stdio},
};

use tempfile::TempDir;

use super::lab::{eventually, home, shell};

pub const LOGIN: &str = "site:s3cret-w0rd";

pub struct Mirror {
    /// Each is `address:port`.
    pub files: String,
    pub registry: String,
    pub folder: TempDir,
    servers: Vec<Child>,
}

impl Mirror {
    /// `address` is loopback, or this machine's on the lab's network. A `guarded` mirror wants `LOGIN`.
    pub fn start(address: &str, guarded: bool) -> Self {
        let folder = TempDir::new().unwrap();
        let (place, lab) = (folder.path().display().to_string(), home().display().to_string());
        let free = [(); 2].map(|()| TcpListener::bind((address, 0)).unwrap());
        let [files, registry] = free.map(|listener| listener.local_addr().unwrap().to_string());
        let need = "$PROJECT/tests/lab/need docker-registry nginx-light skopeo apache2-utils";
        shell(folder.path(), &format!("{need}; mkdir release; htpasswd -Bbc -C 4 logins {}", LOGIN.replace(':', " ")));
        let guard = |text: String| if guarded { text } else { String::new() };
        let nginx = format!(
            "daemon off; master_process off; pid {place}/pid; events {{}}
            http {{ log_format own '$status $request'; access_log {place}/access.log own; client_body_temp_path {place}/body;
              server {{ listen {files}; root {place}; {} location /packages {{ root {lab}; }} }} }}",
            guard(format!("auth_basic site; auth_basic_user_file {place}/logins;"))
        );
        let config = format!(
            "version: 0.1\nstorage: {{filesystem: {{rootdirectory: {place}/images}}}}\nhttp: {{addr: '{registry}'}}\n{}",
            guard(format!("auth: {{htpasswd: {{realm: site, path: {place}/logins}}}}"))
        );
        fs::write(folder.path().join("nginx.conf"), nginx).unwrap();
        fs::write(folder.path().join("registry.yml"), config).unwrap();
        let spawn = |program: &str, arguments: &[&str]| {
            Command::new(program).args(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
        };
        let servers = vec![
            spawn("nginx", &["-e", "stderr", "-c", &format!("{place}/nginx.conf")]),
            spawn("docker-registry", &["serve", &format!("{place}/registry.yml")]),
        ];
        for server in [&files, &registry] {
            eventually(|| TcpStream::connect(server).map_err(|error| error.to_string()));
        }
        Self { files, registry, folder, servers }
    }

    pub fn shell(&self, script: &str) -> String {
        shell(
            self.folder.path(),
            &format!(
                "unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY; REGISTRY={} LOGIN={LOGIN}\n{script}",
                self.registry
            ),
        )
    }

    /// Publishes one of the lab's releases under `k8s/`, with CoreDNS at both of its paths.
    pub fn publish(&self, version: &str) {
        self.shell(&format!(
            r#"v={version}; $PROJECT/tests/lab/lab build $v; from=$LAB/release/$v; to=release/$v/bin/linux/amd64
            mkdir -p $to; ln -s $from/bin/* $to; minor=${{v%.*}}; echo $v >release/stable-${{minor#v}}.txt
            for file in $to/*; do sha256sum <$file | cut -c1-64 >$file.sha256; done
            for image in $($from/bin/kubeadm config images list --kubernetes-version $v); do
              name=${{image##*/}}
              for path in $(printf '%s\n' $name ${{image#*/}} | uniq); do
                skopeo copy --quiet --dest-tls-verify=false --dest-creds $LOGIN oci-archive:$from/images/${{name%:*}}.tar docker://$REGISTRY/k8s/$path
              done
            done"#
        ));
    }

    pub fn settings(&self) -> String {
        format!(
            "artifacts.binaries = 'http://{}/release'\nartifacts.registry = 'http://{}/k8s'",
            self.files, self.registry
        )
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        for server in &mut self.servers {
            let _ = server.kill().and_then(|()| server.wait());
        }
    }
}
