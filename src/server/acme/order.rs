//! One authority's account, its orders, and the files that they leave in the data folder.

use std::collections::HashMap;
use std::fs::DirBuilder;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use instant_acme::{
    Account, AuthorizationStatus, ChallengeType, Error, Identifier, NewAccount, NewOrder, Order,
    OrderStatus, RetryPolicy,
};
use parking_lot::Mutex;
use rcgen::{CertificateParams, DistinguishedName, KeyPair, PKCS_ECDSA_P256_SHA256};

use super::AcmeSettings;
use super::transport::Transport;
use crate::server::certificates::Certificate;
use crate::sys::atomic_file;

const ACCOUNT_FILE: &str = "account.json";
const NO_SUCH_ACCOUNT: &str = "urn:ietf:params:acme:error:accountDoesNotExist";
const POLLING: RetryPolicy = RetryPolicy::new().timeout(Duration::from_secs(120));

pub struct Authority {
    email: String,
    directory: String,
    transport: Transport,
    /// One folder per ACME directory, so that a staging certificate is never taken for a real one.
    folder: PathBuf,
    /// Locked while the account is loaded or created, so that only one is created.
    account: tokio::sync::Mutex<Option<Account>>,
    /// By host: a challenge's token and its answer.
    proofs: Mutex<HashMap<String, (String, String)>>,
}

impl Authority {
    pub fn new(settings: AcmeSettings) -> anyhow::Result<Self> {
        let place = &settings.directory[url::Position::BeforeHost..url::Position::AfterPath];
        let name =
            place.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '.', "-");
        let folder = settings.folder.join(name);
        (DirBuilder::new().recursive(true).mode(0o700).create(&folder))
            .with_context(|| format!("cannot make {}", folder.display()))?;
        Ok(Self {
            email: settings.email,
            directory: settings.directory.into(),
            transport: Transport::new(settings.roots.as_deref())?,
            folder,
            account: tokio::sync::Mutex::default(),
            proofs: Mutex::default(),
        })
    }

    pub fn proof(&self, token: &str) -> Option<String> {
        self.proofs.lock().values().find(|(ours, _)| ours == token).map(|(_, proof)| proof.clone())
    }

    /// Reads the certificate that an earlier order stored.
    pub fn stored(&self, host: &str) -> Option<Certificate> {
        let path = Some(self.certificate_path(host)).filter(|path| path.exists())?;
        let read = Certificate::read(&path, &path);
        read.inspect_err(|error| tracing::warn!(%error, "replacing a damaged certificate")).ok()
    }

    /// Orders a certificate and stores it. This blocks, for minutes at worst.
    pub fn order(&self, host: &str) -> anyhow::Result<Certificate> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let issued = runtime.block_on(self.issue(host));
        self.proofs.lock().remove(host);
        let path = self.certificate_path(host);
        let issued = issued?;
        atomic_file::replace(&path, |file| file.write_all(issued.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Certificate::read(&path, &path)?)
    }

    fn certificate_path(&self, host: &str) -> PathBuf {
        self.folder.join(format!("{host}.pem"))
    }

    /// Runs an order, and returns the new private key followed by its chain, in PEM.
    async fn issue(&self, host: &str) -> anyhow::Result<String> {
        let account = self.account().await.context("cannot open the ACME account")?;
        let identifiers = [Identifier::Dns(host.into())];
        let mut order = match account.new_order(&NewOrder::new(&identifiers)).await {
            Err(Error::Api(problem)) if problem.r#type.as_deref() == Some(NO_SUCH_ACCOUNT) => {
                let mut held = self.account.lock().await;
                if held.take_if(|held| held.id() == account.id()).is_some() {
                    std::fs::remove_file(self.folder.join(ACCOUNT_FILE))?;
                }
                bail!("the authority no longer knows our account; the next try makes a new one");
            }
            order => order?,
        };
        self.answer_challenges(host, &mut order).await?;
        match order.poll_ready(&POLLING).await {
            Ok(OrderStatus::Ready) => {}
            outcome => {
                let cause =
                    challenge_error(&mut order).await.or(outcome.err().map(|e| e.to_string()));
                bail!("{} (does its DNS lead to port 80 here?)", cause.unwrap_or("refused".into()));
            }
        }
        let key = finalize(host, &mut order).await?;
        Ok(format!("{key}\n{}", order.poll_certificate(&POLLING).await?))
    }

    async fn answer_challenges(&self, host: &str, order: &mut Order) -> anyhow::Result<()> {
        let mut authorizations = order.authorizations();
        while let Some(authorization) = authorizations.next().await {
            let mut authorization = authorization?;
            if authorization.status != AuthorizationStatus::Pending {
                continue;
            }
            let challenge = authorization.challenge(ChallengeType::Http01);
            let mut challenge = challenge.context("the authority offers no HTTP-01 challenge")?;
            let proof = challenge.key_authorization().as_str().to_owned();
            self.proofs.lock().insert(host.to_owned(), (challenge.token.clone(), proof));
            challenge.set_ready().await?;
        }
        Ok(())
    }

    async fn account(&self) -> anyhow::Result<Account> {
        let mut held = self.account.lock().await;
        if let Some(account) = &*held {
            return Ok(account.clone());
        }
        let path = self.folder.join(ACCOUNT_FILE);
        let builder = Account::builder_with_http(Box::new(self.transport.clone()));
        let account = match std::fs::read(&path) {
            Ok(saved) => {
                let credentials = serde_json::from_slice(&saved);
                let damaged = || format!("{} is damaged; remove it", path.display());
                builder.from_credentials(credentials.ok().with_context(damaged)?).await?
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let new = NewAccount {
                    contact: &[&format!("mailto:{}", self.email)],
                    terms_of_service_agreed: true,
                    only_return_existing: false,
                };
                let (account, credentials) =
                    builder.create(&new, self.directory.clone(), None).await?;
                let json = serde_json::to_vec(&credentials)?;
                atomic_file::replace(&path, |file| file.write_all(&json))?;
                account
            }
            Err(error) => return Err(error.into()),
        };
        Ok(held.insert(account).clone())
    }
}

/// Asks for the certificate, and returns its new private key in PEM. The key is P-256, because
/// `instant-acme` would choose P-384, which makes every full handshake many times slower.
async fn finalize(host: &str, order: &mut Order) -> anyhow::Result<String> {
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
    let mut request = CertificateParams::new([host.to_owned()])?;
    request.distinguished_name = DistinguishedName::new();
    order.finalize_csr(request.serialize_request(&key)?.der()).await?;
    Ok(key.serialize_pem())
}

/// Why the authority failed a challenge, which the order itself does not say.
async fn challenge_error(order: &mut Order) -> Option<String> {
    let mut authorizations = order.authorizations();
    let mut authorization = authorizations.next().await?.ok()?;
    let state = authorization.refresh().await.ok()?;
    state.challenges.iter().find_map(|challenge| challenge.error.as_ref()?.detail.clone())
}
