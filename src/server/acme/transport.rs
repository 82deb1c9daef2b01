//! The HTTPS client under `instant-acme`. It blocks, as each order has a thread to itself.

use std::path::Path;
use std::pin::Pin;
use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use instant_acme::{BodyWrapper, BytesResponse, Error, HttpClient};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::sys::http_client;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// An authority may move its directory. Requests carry signatures, and no credentials.
const REDIRECTS_MAX: u32 = 10;

#[derive(Clone)]
pub struct Transport(ureq::Agent);

impl Transport {
    pub fn new(roots: Option<&Path>) -> anyhow::Result<Self> {
        let roots = match roots {
            Some(path) => CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect)
                .with_context(|| format!("cannot read --acme-root {}", path.display()))?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        ensure!(
            !roots.is_empty(),
            "no root certificates: install ca-certificates, or give --acme-root"
        );
        let config = http_client::config(&roots)
            .max_redirects(REDIRECTS_MAX)
            .https_only(true)
            .timeout_global(Some(REQUEST_TIMEOUT));
        Ok(Self(config.build().into()))
    }
}

impl HttpClient for Transport {
    fn request(
        &self,
        request: http::Request<BodyWrapper<Bytes>>,
    ) -> Pin<Box<dyn Future<Output = Result<BytesResponse, Error>> + Send>> {
        let agent = self.0.clone();
        let failed = |error: ureq::Error| Error::Other(error.into());
        Box::pin(async move {
            let (head, body) = request.into_parts();
            // The crate reads out its own body type only as part of a response.
            let mut body = BytesResponse::from(http::Response::new(body)).body;
            let body = body.into_bytes().await.map_err(Error::Other)?;
            let response = match head.method {
                http::Method::POST => agent.run(http::Request::from_parts(head, &body[..])),
                _ => agent.run(http::Request::from_parts(head, ())),
            };
            let (parts, mut body) = response.map_err(failed)?.into_parts();
            let body = Bytes::from(body.read_to_vec().map_err(failed)?);
            Ok(BytesResponse { parts, body: Box::new(body) })
        })
    }
}
