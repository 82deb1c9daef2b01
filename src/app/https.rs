//! Turns the HTTPS settings into certificates, and explains each combination that cannot work.

use std::future::ready;
use std::path::Path;
use std::sync::Arc;

use super::UsageError;
use super::settings::TlsSettings;
use crate::access::Allow;
use crate::api::{ApiReply, Call, Route};
use crate::cluster::{Cluster, SharedTables};
use crate::http::Method;
use crate::server::acme::{self, Acme};
use crate::server::certificates::Certificates;
use crate::server::tickets::KeyRotation;
use crate::service::{Error, Lane};
use crate::store::Store;

/// Returns the certificates from files, if there is a TLS listener.
pub fn certificates(
    tls: &TlsSettings,
    listening: bool,
) -> anyhow::Result<Option<Arc<Certificates>>> {
    let has_source = !tls.tls_cert.is_empty() || tls.acme_email.is_some();
    let mistake = match (listening, has_source) {
        _ if tls.tls_cert.len() != tls.tls_key.len() => "each --tls-cert needs one --tls-key",
        (true, false) => "--tls-listen needs --tls-cert and --tls-key, or --acme-email",
        (false, true) => "--tls-cert and --acme-email need --tls-listen, such as 0.0.0.0:443",
        (false, false) if tls.http3 => "--http3 needs --tls-listen, such as 0.0.0.0:443",
        (false, false) => return Ok(None),
        (true, true) => {
            let files = tls.tls_cert.iter().cloned().zip(tls.tls_key.iter().cloned());
            return Ok(Some(Certificates::open(files.collect())?));
        }
    };
    Err(UsageError(mistake.to_owned()).into())
}

/// Starts rotating ticket keys if there is a TLS listener, and keeping a certificate for every host
/// of every domain if that was asked for.
pub fn start(
    tls: &TlsSettings,
    data: &Path,
    certificates: Option<&Arc<Certificates>>,
    store: &Store,
    cluster: Option<&Arc<Cluster>>,
) -> anyhow::Result<Option<Acme>> {
    let Some(certificates) = certificates else { return Ok(None) };
    let shared = cluster.map(SharedTables::connect).transpose()?;
    KeyRotation::open(certificates.ticketer.clone(), data, shared.clone()).start()?;
    let Some(email) = &tls.acme_email else { return Ok(None) };
    let settings = acme::AcmeSettings {
        email: email.clone(),
        directory: tls.acme_directory.clone(),
        roots: tls.acme_root.clone(),
        folder: data.join("acme"),
    };
    Acme::start(settings, certificates.clone(), store.clone(), shared).map(Some)
}

/// Returns the route for HTTP-01 challenges, by which the authority checks that a host leads here.
pub fn challenge_route(acme: Acme) -> Route {
    let answer = move |call: Call| {
        ready(match acme.proof(&call.segment) {
            Some(proof) => Ok(ApiReply::bytes(200, "application/octet-stream", proof.into_bytes())),
            None => Err(Error::not_found("no open order has this token").into()),
        })
    };
    let path = "/.well-known/acme-challenge/{token}";
    Route::new(Method::Get, path, Allow::Anyone, Lane::Read, answer).on_every_listener()
}
