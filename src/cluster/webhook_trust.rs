//! Whether an API server would trust a webhook's certificate. Go takes some that rustls does not, so only what both
//! refuse is a fault.

use base64::{Engine, engine::general_purpose::STANDARD};
use rustls::{
    CertificateError, RootCertStore,
    client::{verify_server_cert_signed_by_trust_anchor, verify_server_name},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

use crate::model::Answer;

/// `bundle` is the webhook's `caBundle`. With none, the server's own roots decide, which are not known here.
pub fn judge(chain: &[CertificateDer], bundle: &str, name: &str, now: UnixTime) -> Answer<()> {
    let Some((leaf, others)) = chain.split_first() else { return Ok(()) };
    let Ok((_, read)) = x509_parser::parse_x509_certificate(leaf) else { return Ok(()) };
    let (begins, ends) = (read.validity.not_before, read.validity.not_after);
    if !(begins.timestamp()..=ends.timestamp()).contains(&now.as_secs().cast_signed()) {
        return Err(format!("its certificate is valid only from {begins} to {ends}"));
    }
    let Ok(parsed) = ParsedCertificate::try_from(leaf) else { return Ok(()) };
    if ServerName::try_from(name).is_ok_and(|name| verify_server_name(&parsed, &name).is_err()) {
        return Err(format!("its certificate is not for {name}"));
    }
    let text = STANDARD.decode(bundle).unwrap_or_default();
    let trusted: Vec<CertificateDer> = CertificateDer::pem_slice_iter(&text).flatten().collect();
    if bundle.is_empty() || trusted.iter().any(|own| own == leaf) {
        return Ok(());
    }
    let mut roots = RootCertStore::empty();
    let (_, unreadable) = roots.add_parsable_certificates(trusted);
    #[expect(deprecated, reason = "ring is the one provider in the program")]
    let algorithms = rustls::crypto::ring::default_provider().signature_verification_algorithms.all;
    let is_untrusted = match verify_server_cert_signed_by_trust_anchor(&parsed, &roots, others, now, algorithms) {
        Ok(()) => false,
        Err(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature)) => {
            unreadable == 0
        }
        // rustls gives up on a server that shows a CA's own certificate.
        Err(_) => read.is_ca() && read.issuer == read.subject,
    };
    if is_untrusted { Err("its certificate is not signed by its caBundle".into()) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

    use super::*;

    const NAME: &str = "guard.default.svc";

    fn authority() -> CertifiedIssuer<'static, KeyPair> {
        let mut wanted = CertificateParams::new([NAME.to_owned()]).unwrap();
        wanted.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(wanted, KeyPair::generate().unwrap()).unwrap()
    }

    #[test]
    fn a_certificate_is_refused_where_an_api_server_would_refuse_it() {
        let (ours, another) = (authority(), authority());
        let leaf =
            CertificateParams::new([NAME.to_owned()]).unwrap().signed_by(&KeyPair::generate().unwrap(), &ours).unwrap();
        let said = |shown: &CertificateDer<'static>, bundle: String, name, now| {
            judge(std::slice::from_ref(shown), &STANDARD.encode(bundle), name, now).err().unwrap_or_default()
        };
        let now = UnixTime::now();
        for (shown, bundle) in
            [(leaf.der(), ours.pem()), (leaf.der(), leaf.pem()), (ours.der(), ours.pem()), (leaf.der(), String::new())]
        {
            assert_eq!(said(shown, bundle, NAME, now), "");
        }
        for (shown, bundle) in [(leaf.der(), another.pem()), (ours.der(), another.pem()), (leaf.der(), "words".into())]
        {
            assert!(said(shown, bundle, NAME, now).contains("not signed by its caBundle"));
        }
        assert!(said(leaf.der(), ours.pem(), "other.default.svc", now).contains("not for other"));
        let later = UnixTime::since_unix_epoch(Duration::from_secs(1 << 37));
        assert!(said(leaf.der(), ours.pem(), NAME, later).contains("valid only"));
    }
}
