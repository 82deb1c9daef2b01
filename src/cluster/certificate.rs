//! Judges a database's certificate by libpq's rules, where webpki's are stricter.
//!
//! PostgreSQL's manual makes X.509 v1 certificates, names the host only in the Common Name, and
//! uses a self-signed certificate as its own root. webpki accepts none of these.

use std::net::IpAddr;

use rustls::pki_types::{
    CertificateDer, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::{CertificateError, Error};
use webpki::RawPublicKeyEntity;
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, X509Certificate};

/// How many of the authorities that a server sends are considered.
const INTERMEDIATES_MAX: usize = 8;

pub type Algorithms = &'static [&'static dyn SignatureVerificationAlgorithm];

pub struct Certificate<'a>(X509Certificate<'a>);

impl<'a> Certificate<'a> {
    pub fn parse(der: &'a CertificateDer<'_>) -> Result<Self, Error> {
        match X509Certificate::from_der(der) {
            Ok(([], certificate)) => Ok(Self(certificate)),
            _ => Err(CertificateError::BadEncoding.into()),
        }
    }

    pub fn public_key(&self) -> SubjectPublicKeyInfoDer<'_> {
        self.0.public_key().raw.into()
    }

    /// Returns true if this certificate's key made the signature, with one of `algorithms`.
    pub fn has_signed(&self, message: &[u8], signature: &[u8], algorithms: Algorithms) -> bool {
        RawPublicKeyEntity::try_from(&self.public_key()).is_ok_and(|key| {
            algorithms.iter().any(|it| key.verify_signature(*it, message, signature).is_ok())
        })
    }

    /// Checks that this server's certificate is one of `roots`, or leads to one.
    pub fn check_chain(
        &self,
        intermediates: &[CertificateDer<'_>],
        roots: &[CertificateDer<'_>],
        now: UnixTime,
        algorithms: Algorithms,
    ) -> Result<(), CertificateError> {
        self.check_usable(now)?;
        let roots: Vec<_> = roots.iter().flat_map(Certificate::parse).collect();
        let is_self_issued = self.0.subject().as_raw() == self.0.issuer().as_raw();
        if is_self_issued && roots.iter().any(|root| root.signed_part() == self.signed_part()) {
            return Ok(());
        }
        let intermediates = intermediates.iter().take(INTERMEDIATES_MAX);
        let intermediates: Vec<_> = intermediates.flat_map(Certificate::parse).collect();
        let mut subject = self;
        for depth in 0..=intermediates.len() {
            let issued = |issuer: &Certificate<'_>| {
                let (message, signature) = (subject.signed_part(), &subject.0.signature_value.data);
                issuer.0.subject().as_raw() == subject.0.issuer().as_raw()
                    && issuer.check_usable(now).is_ok()
                    && issuer.has_signed(message, signature, algorithms)
            };
            // A v1 root cannot say that it is an authority.
            let is_v1 = |root: &Certificate<'_>| root.0.extensions().is_empty();
            if roots.iter().any(|root| (is_v1(root) || root.may_issue(depth)) && issued(root)) {
                return Ok(());
            }
            match intermediates.iter().find(|next| next.may_issue(depth) && issued(next)) {
                Some(next) => subject = next,
                None => break,
            }
        }
        Err(CertificateError::UnknownIssuer)
    }

    /// Returns true if the certificate is for `host`, a name or an IP address. The Common Name
    /// counts only if there is no alternative name of the host's kind.
    pub fn names(&self, host: &str) -> bool {
        let Ok(alternatives) = self.0.subject_alternative_name() else { return false };
        let address = host.parse().ok().map(|address| match address {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        });
        let mut has_same_kind = false;
        for name in alternatives.iter().flat_map(|names| &names.value.general_names) {
            match (name, &address) {
                (GeneralName::DNSName(name), _) if matches_host(name, host) => return true,
                (GeneralName::IPAddress(own), Some(address)) if own == address => return true,
                (GeneralName::DNSName(_), None)
                | (GeneralName::IPAddress(_), Some(_))
                | (GeneralName::Invalid(..), _) => has_same_kind = true,
                _ => {}
            }
        }
        let common = self.0.subject().iter_common_name().next().and_then(|name| name.as_str().ok());
        !has_same_kind && common.is_some_and(|name| matches_host(name, host))
    }

    fn signed_part(&self) -> &[u8] {
        self.0.tbs_certificate.as_ref()
    }

    /// Checks the dates, and that no extension rules out a TLS server or goes unchecked.
    fn check_usable(&self, now: UnixTime) -> Result<(), CertificateError> {
        let (validity, now) = (self.0.validity(), now.as_secs() as i64);
        if now < validity.not_before.timestamp() {
            return Err(CertificateError::NotValidYet);
        }
        if now > validity.not_after.timestamp() {
            return Err(CertificateError::Expired);
        }
        self.0.extensions().iter().try_for_each(|extension| match extension.parsed_extension() {
            ParsedExtension::ExtendedKeyUsage(usage) if !usage.server_auth => {
                Err(CertificateError::InvalidPurpose)
            }
            ParsedExtension::ExtendedKeyUsage(_)
            | ParsedExtension::BasicConstraints(_)
            | ParsedExtension::KeyUsage(_)
            | ParsedExtension::SubjectAlternativeName(_) => Ok(()),
            // Only webpki applies name constraints, so a chain that has any must satisfy it.
            ParsedExtension::NameConstraints(_) | ParsedExtension::ParseError { .. } => {
                Err(CertificateError::UnhandledCriticalExtension)
            }
            _ if extension.critical => Err(CertificateError::UnhandledCriticalExtension),
            _ => Ok(()),
        })
    }

    /// Returns true for an authority that may have `depth` other authorities below it.
    fn may_issue(&self, depth: usize) -> bool {
        let Ok(Some(constraints)) = self.0.basic_constraints() else { return false };
        constraints.value.ca
            && constraints.value.path_len_constraint.is_none_or(|most| depth <= most as usize)
            && self.0.key_usage().is_ok_and(|it| it.is_none_or(|it| it.value.key_cert_sign()))
    }
}

/// A leading `*.` in `name` stands for exactly one label.
fn matches_host(name: &str, host: &str) -> bool {
    match (name.strip_prefix("*."), host.split_once('.')) {
        (Some(parent), Some((_, own))) => !own.is_empty() && parent.eq_ignore_ascii_case(own),
        _ => name.eq_ignore_ascii_case(host),
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{
        BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, GeneralSubtree, IsCa,
        Issuer, KeyPair, KeyUsagePurpose, NameConstraints, date_time_ymd,
    };

    use super::*;

    type Change = fn(&mut CertificateParams);

    fn params(common_name: &str, alternatives: &[&str]) -> CertificateParams {
        let alternatives: Vec<_> = alternatives.iter().map(|name| name.to_string()).collect();
        let mut params = CertificateParams::new(alternatives).unwrap();
        params.distinguished_name.push(DnType::CommonName, common_name);
        params
    }

    /// Checks a chain of a root, an intermediate and a server, after a change to one of them.
    fn is_trusted(changed: usize, change: Change, is_forged: bool) -> bool {
        let mut chain = ["root", "intermediate", "server"].map(|name| params(name, &[]));
        chain[..2].iter_mut().for_each(|it| it.is_ca = IsCa::Ca(BasicConstraints::Unconstrained));
        change(&mut chain[changed]);
        let keys = [(); 4].map(|()| KeyPair::generate().unwrap());
        let [root, intermediate, server] = [0_usize, 1, 2].map(|index| {
            let above = index.saturating_sub(1);
            let signer = &keys[if is_forged && index == changed { 3 } else { above }];
            let issuer = Issuer::from_params(&chain[above], signer);
            chain[index].signed_by(&keys[index], &issuer).unwrap().der().clone()
        });
        let algorithms = crate::sys::crypto::provider().signature_verification_algorithms.all;
        let server = Certificate::parse(&server).unwrap();
        server.check_chain(&[intermediate], &[root], UnixTime::now(), algorithms).is_ok()
    }

    #[test]
    fn a_chain_with_any_flaw_is_not_trusted() {
        assert!(is_trusted(0, |_| {}, false));
        assert!(!is_trusted(1, |_| {}, true) && !is_trusted(2, |_| {}, true));
        let flaws: [(usize, Change); 8] = [
            (2, |it| it.not_after = date_time_ymd(2001, 1, 1)),
            (2, |it| it.not_before = date_time_ymd(3001, 1, 1)),
            (2, |it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth]),
            (1, |it| it.not_after = date_time_ymd(2001, 1, 1)),
            (1, |it| it.is_ca = IsCa::NoCa),
            (1, |it| it.key_usages = vec![KeyUsagePurpose::DigitalSignature]),
            (0, |it| it.is_ca = IsCa::Ca(BasicConstraints::Constrained(0))),
            (0, |it| {
                let permitted_subtrees = vec![GeneralSubtree::DnsName("other.test".into())];
                it.name_constraints =
                    Some(NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
            }),
        ];
        for (index, (changed, flaw)) in flaws.into_iter().enumerate() {
            assert!(!is_trusted(changed, flaw, false), "flaw {index}");
        }
    }

    #[test]
    fn the_common_name_counts_only_without_an_alternative_of_its_kind() {
        let key = KeyPair::generate().unwrap();
        for (common_name, alternatives, host, expected) in [
            ("DB.test", &[][..], "db.test", true),
            ("db.test", &["other.test"], "db.test", false),
            ("db.test", &["127.0.0.1"], "db.test", true),
            ("127.0.0.1", &["db.test"], "127.0.0.1", true),
            ("127.0.0.1", &["127.0.0.2"], "127.0.0.1", false),
            ("x", &["::1"], "::1", true),
            ("*.db.test", &[], "a.db.test", true),
            ("*.db.test", &[], "a.b.db.test", false),
            ("*.db.test", &[], "db.test", false),
        ] {
            let made = params(common_name, alternatives).self_signed(&key).unwrap();
            let found = Certificate::parse(made.der()).unwrap().names(host);
            assert_eq!(found, expected, "{common_name} {alternatives:?} {host}");
        }
    }
}
