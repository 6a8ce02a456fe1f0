//! Looks at a sealed kubelet from outside, and at the host around it.

use std::collections::BTreeSet;

use super::{
    lab::{Lab, eventually},
    run::{Run, Signal},
};

/// What a kubelet that does not know the host's pods would destroy or change.
const AT_STAKE: &str = r#"ctr -n k8s.io tasks ls | sort; pgrep -x 'kubelet|containerd'
find /sys/fs/cgroup/ -type d -path '*kubepods*' | sort; grep kubelet/pods /proc/mounts | sort
find /var/lib/kubelet $(ls /var/lib/kubelet/pods | sed 's,^,/var/log/pods/*_,') -maxdepth 2 -printf '%p %i\n' | sort
cat /var/lib/kubelet/*.* /var/lib/kubelet/*_state
cat /proc/sys/kernel/panic /proc/sys/vm/overcommit_memory /etc/containerd/config.toml; ip -o link | cut -d: -f2"#;

/// Holds the sealed kubelet still once it has started, and tries from its place all that it must not be able to do.
const EXAMINE: &str = r#"timeout 280 sh -c 'until pid=$(pgrep -x upkeel-kubelet) && grep -qs device-plugins/kubelet.sock /proc/$pid/net/unix &&
  pkill -STOP -f "upkeel-kubelet.*/sea[l].sh"; do sleep 0.05; done'
pid=$(pgrep -x upkeel-kubelet)
inside() { nsenter -t $pid -a -r -w sh -c "$1" 2>/dev/null || true; }
inside 'echo entered'
inside 'for folder in /sys/fs/cgroup /sys/fs/cgroup/*/; do mkdir $folder/breach && echo "it makes a cgroup in $folder"; done'
inside 'echo 1 >/proc/sys/net/ipv4/ip_forward && echo "it sets a sysctl"'
inside 'ctr -n k8s.io containers ls -q; ls /var/lib/kubelet/pods; pgrep -l "^(systemd|kube-proxy)$"; ls /run/systemd/private /run/dbus'
inside 'timeout 5 bash -c "</dev/tcp/10.77.0.1/6443" && echo "it reaches the API"'
inside 'touch /breach /var/lib/kubelet/breach /run/breach'
ls /breach /var/lib/kubelet/breach /run/breach 2>/dev/null || true
group=$(sed -n 's/^[0-9]*:\(memory\)\?:.*\(\/system.slice\/upkeel-kubelet.*\)/\2/p' /proc/$pid/cgroup | head -n 1)
cat /sys/fs/cgroup/memory$group/memory.max_usage_in_bytes 2>/dev/null || cat /sys/fs/cgroup$group/memory.peak"#;

const MOST_BYTES: u64 = 200 << 20;

impl Lab {
    /// Kills the run while the host's sealed kubelet is at work. That must reach nothing, and end by itself.
    pub fn assert_the_sealed_kubelet_is_harmless(&self, host: &str, start: impl FnOnce() -> Run) {
        // The real kubelet may still be clearing away a pod that has gone.
        eventually(|| {
            let running = format!("get pods -A --field-selector spec.nodeName={host},status.phase=Running");
            let running = self.kubectl(&format!("{running} -o jsonpath={{.items[*].metadata.uid}}"));
            let kept = self.on(host, "ls /var/lib/kubelet/pods");
            let [running, kept] = [&running, &kept].map(|uids| BTreeSet::from_iter(uids.split_whitespace()));
            if running == kept { Ok(()) } else { Err(format!("{running:?} run, and the host has {kept:?}")) }
        });
        let before = self.on(host, AT_STAKE);
        assert!(before.contains("RUNNING") && before.contains("kubepods"), "no pod runs there: {before}");
        let run = start();
        let seen = self.on(host, EXAMINE);
        run.signal(Signal::KILL).end();
        let (breaches, bytes) = seen.rsplit_once('\n').unwrap();
        assert_eq!(breaches, "entered");
        let bytes: u64 = bytes.parse().unwrap();
        println!("The sealed kubelet on {host} took {} MiB, with the files that it read", bytes >> 20);
        assert!(bytes <= MOST_BYTES);
        self.on(host, "pkill -CONT -f 'upkeel-kubelet.*/sea[l].sh'");
        self.wait_on(host, "! pgrep '^upkeel-' && ! ls -d /run/upkeel-kubelet* && ! systemctl list-units 'upkeel-kubelet*' | grep upkeel");
        assert_eq!(self.on(host, AT_STAKE), before);
    }
}
