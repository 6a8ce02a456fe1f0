//! What upkeel does about each setting that `ssh -G` prints.

use std::{collections::BTreeSet, sync::LazyLock};

/// upkeel's own client does as these say. The last row decides when a login is left to the system's ssh.
const FOLLOWED: &str = "
    host hostname port user addressfamily bindaddress connecttimeout proxyjump proxycommand controlpath
    batchmode preferredauthentications pubkeyauthentication passwordauthentication kbdinteractiveauthentication
    challengeresponseauthentication identityfile identitiesonly identityagent certificatefile
    stricthostkeychecking userknownhostsfile globalknownhostsfile knownhostscommand hashknownhosts hostkeyalias revokedhostkeys
    kexalgorithms ciphers macs hostkeyalgorithms pubkeyacceptedalgorithms pubkeyacceptedkeytypes casignaturealgorithms requiredrsasize
    canonicalizehostname canonicalizefallbacklocal canonicalizemaxdots canonicalizepermittedcnames canonicaldomains tag
    gssapiauthentication hostbasedauthentication pkcs11provider verifyhostkeydns nohostauthenticationforlocalhost";

/// These have no bearing on whether or how safely upkeel logs in, or matter only in a login that the system's ssh makes.
const IRRELEVANT: &str = "
    localforward remoteforward dynamicforward clearallforwardings exitonforwardfailure gatewayports permitremoteopen
    streamlocalbindmask streamlocalbindunlink tunnel tunneldevice forwardagent forwardx11 forwardx11timeout forwardx11trusted
    xauthlocation requesttty remotecommand localcommand permitlocalcommand sessiontype stdinnull forkafterauthentication
    escapechar enableescapecommandline sendenv setenv obscurekeystroketiming channeltimeout
    loglevel logverbose syslogfacility visualhostkey fingerprinthash warnweakcrypto versionaddendum ignoreunknown
    compression ipqos tcpkeepalive serveraliveinterval serveralivecountmax connectionattempts rekeylimit applemultipath
    controlmaster controlpersist addkeystoagent usekeychain updatehostkeys checkhostip numberofpasswordprompts kbdinteractivedevices
    gssapidelegatecredentials gssapikeyexchange gssapikexalgorithms gssapitrustdns gssapirenewalforcesrekey gssapiclientidentity
    gssapiserveridentity hostbasedacceptedalgorithms hostbasedkeytypes enablesshkeysign securitykeyprovider";

static KNOWN: LazyLock<BTreeSet<&str>> =
    LazyLock::new(|| FOLLOWED.split_whitespace().chain(IRRELEVANT.split_whitespace()).collect());

/// The lines of `ssh -G` that upkeel's own client cannot follow, such as `BindInterface` or a newer OpenSSH's.
pub fn foreign(printed: &str) -> BTreeSet<&str> {
    let is_foreign = |line: &&str| {
        let key = line.split(' ').next().unwrap_or(line);
        !KNOWN.contains(key.to_lowercase().as_str()) && *line != "proxyusefdpass no"
    };
    printed.lines().filter(is_foreign).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_cannot_be_followed_is_left_to_ssh() {
        let printed = |options: &[&str]| {
            let mut ssh = std::process::Command::new("ssh");
            String::from_utf8(ssh.args(["-G", "-F", "/dev/null"]).args(options).arg("x").output().unwrap().stdout)
                .unwrap()
        };
        let usual = printed(&["-A", "-C", "-L1:a:2", "-D3", "-Jb", "-b127.0.0.1", "-oSendEnv=A", "-oControlPath=/c"]);
        assert!(usual.lines().count() > 60);
        assert_eq!(foreign(&usual), BTreeSet::new());
        let odd = printed(&["-Blo", "-oProxyUseFdpass=yes"]) + "later yes";
        assert_eq!(foreign(&odd), ["bindinterface lo", "later yes", "proxyusefdpass yes"].into());
    }
}
