//! The account at one authority, and the jobs that use it. Each job blocks, for minutes at worst.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use instant_acme::{
    Account, AuthorizationStatus, CertificateIdentifier, ChallengeType, Error, Identifier,
    NewAccount, NewOrder, Order, OrderStatus, RetryPolicy,
};
use parking_lot::Mutex;
use rcgen::{CertificateParams, DistinguishedName, KeyPair, PKCS_ECDSA_P256_SHA256};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::challenges::Challenges;
use super::timing::RenewalAdvice;
use super::transport::{Throttled, Transport};
use crate::sys::clock::{UnixSecs, unix_now};

const NO_SUCH_ACCOUNT: &str = "urn:ietf:params:acme:error:accountDoesNotExist";
/// Among other things, the answer to a deactivated account (RFC 8555, section 7.3.6).
const UNAUTHORIZED: &str = "urn:ietf:params:acme:error:unauthorized";
const POLLING: RetryPolicy = RetryPolicy::new().timeout(Duration::from_secs(120));
const DOWNLOAD_RETRY_SECS: [u64; 4] = [1, 5, 20, 60];
const DOWNLOAD_WAIT_MAX_SECS: u64 = 600;
/// How long all jobs wait when the account cannot be opened, as they would all fail alike.
const NO_ACCOUNT_PAUSE_SECS: u64 = 60;
/// Let's Encrypt lets an address make one account every 18 minutes.
const REPLACEMENT_INTERVAL: Duration = Duration::from_secs(20 * 60);

/// Why a job failed, and what waits the authority asked for.
pub struct Failure {
    pub cause: anyhow::Error,
    /// The earliest time to repeat this job.
    pub retry_after: Option<UnixSecs>,
    /// The earliest time to start any job.
    pub pause_until: Option<UnixSecs>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot open the ACME account")]
struct NoAccount;

impl From<anyhow::Error> for Failure {
    fn from(cause: anyhow::Error) -> Self {
        let (now, error) = (unix_now(), cause.downcast_ref::<Error>());
        let retry_after = error.and_then(requested_wait_secs).map(|secs| now + secs);
        let pause_until = match cause.is::<NoAccount>() {
            true => retry_after.max(Some(now + NO_ACCOUNT_PAUSE_SECS)),
            false => {
                retry_after.filter(|_| error.and_then(throttled).is_some_and(|it| it.concerns_all))
            }
        };
        Self { cause, retry_after, pause_until }
    }
}

#[derive(Default)]
struct Credentials {
    /// As in `account.json`. If there are none, the next job makes an account.
    json: Option<Vec<u8>>,
    /// They were made here, and the schedule has yet to store them.
    are_new: bool,
    /// When an account was last given up.
    discarded_at: Option<Instant>,
}

#[derive(Clone)]
struct OpenAccount {
    account: Account,
    credentials: Vec<u8>,
}

pub struct Authority {
    pub email: String,
    directory: String,
    transport: Transport,
    challenges: Arc<Challenges>,
    credentials: Mutex<Credentials>,
    /// Locked while the account is opened or made, so that only one is made.
    open: tokio::sync::Mutex<Option<OpenAccount>>,
}

impl Authority {
    pub fn new(
        email: String,
        directory: url::Url,
        transport: Transport,
        challenges: Arc<Challenges>,
    ) -> Self {
        let (credentials, open) = Default::default();
        Self { email, directory: directory.into(), transport, challenges, credentials, open }
    }

    /// Makes later jobs use a stored account.
    pub fn set_credentials(&self, json: Option<Vec<u8>>) {
        let mut credentials = self.credentials.lock();
        (credentials.json, credentials.are_new) = (json, false);
    }

    /// Returns the credentials of an account that was made since the last call.
    pub fn take_new_credentials(&self) -> Option<Vec<u8>> {
        let mut credentials = self.credentials.lock();
        std::mem::take(&mut credentials.are_new).then(|| credentials.json.clone())?
    }

    pub fn has_stored_account(&self) -> bool {
        let credentials = self.credentials.lock();
        credentials.json.is_some() && !credentials.are_new
    }

    /// Orders a certificate, to replace the one in `current` if that is given. Returns the new
    /// private key followed by its chain, in PEM.
    pub fn order(&self, host: &str, current: Option<&[u8]>) -> Result<String, Failure> {
        let issued = block_on(self.issue(host, current.and_then(identifier)));
        self.challenges.close(host);
        issued
    }

    /// Asks when to renew the certificate in `current`. `None` means that the authority cannot say.
    pub fn renewal_advice(&self, current: Option<&[u8]>) -> Result<Option<RenewalAdvice>, Failure> {
        let Some(certificate) = current.and_then(identifier) else { return Ok(None) };
        block_on(async {
            let (info, wait) = match self.open().await?.account.renewal_info(&certificate).await {
                Err(Error::Unsupported(_)) => return Ok(None),
                answer => answer?,
            };
            let window = [info.suggested_window.start, info.suggested_window.end];
            let window = window.map(|time| time.unix_timestamp().max(0) as u64).into();
            Ok(Some(RenewalAdvice { window, check_after_secs: wait.as_secs() + 1 }))
        })
    }

    /// Makes `email` the account's contact.
    pub fn send_email(&self) -> Result<(), Failure> {
        block_on(async { self.update_contact(&self.open().await?).await })
    }

    async fn issue(
        &self,
        host: &str,
        replaces: Option<CertificateIdentifier<'_>>,
    ) -> anyhow::Result<String> {
        let mut order = self.new_order(host, replaces).await?;
        self.answer_challenges(host, &mut order).await?;
        match order.poll_ready(&POLLING).await {
            Ok(OrderStatus::Ready) => {}
            Err(error) if requested_wait_secs(&error).is_some() => return Err(error.into()),
            outcome => {
                let cause =
                    challenge_error(&mut order).await.or(outcome.err().map(|e| e.to_string()));
                bail!("{} (does its DNS lead to port 80 here?)", cause.unwrap_or("refused".into()));
            }
        }
        let key = finalize(host, &mut order).await?;
        Ok(format!("{key}\n{}", download(&mut order).await?))
    }

    async fn new_order(
        &self,
        host: &str,
        replaces: Option<CertificateIdentifier<'_>>,
    ) -> anyhow::Result<Order> {
        let (open, identifiers) = (self.open().await?, [Identifier::Dns(host.into())]);
        if let Some(replaces) = replaces {
            match open.account.new_order(&NewOrder::new(&identifiers).replaces(replaces)).await {
                // The authority may lack ARI, or hold that certificate to be replaced already, or
                // to be another account's. A plain order then works.
                Err(error) if throttled(&error).is_none() => {}
                order => return Ok(order?),
            }
        }
        let order = open.account.new_order(&NewOrder::new(&identifiers)).await;
        if order.as_ref().is_err_and(may_be_account_gone) {
            // A request that concerns nothing but the account tells whether it is.
            self.update_contact(&open).await?;
        }
        Ok(order?)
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
            let (challenges, host) = (self.challenges.clone(), host.to_owned());
            let (token, proof) = (challenge.token.clone(), challenge.key_authorization());
            // A query of the database blocks on its own runtime, which tokio forbids inside this one.
            tokio::task::spawn_blocking(move || challenges.open(&host, &token, proof.as_str()))
                .await??;
            challenge.set_ready().await?;
        }
        Ok(())
    }

    /// Sends the contact, and gives the account up if the authority no longer accepts it.
    async fn update_contact(&self, open: &OpenAccount) -> anyhow::Result<()> {
        match open.account.update_contacts(&[&self.contact()]).await {
            Err(error) if may_be_account_gone(&error) => {
                let mut credentials = self.credentials.lock();
                if credentials.json.as_ref() == Some(&open.credentials)
                    && credentials.discarded_at.is_none_or(|at| at.elapsed() > REPLACEMENT_INTERVAL)
                {
                    (credentials.json, credentials.discarded_at) = (None, Some(Instant::now()));
                }
                bail!(
                    "the authority no longer knows our account, so a new one will be made: {error}"
                )
            }
            sent => Ok(sent?),
        }
    }

    fn contact(&self) -> String {
        format!("mailto:{}", self.email)
    }

    async fn open(&self) -> anyhow::Result<OpenAccount> {
        let mut held = self.open.lock().await;
        let stored = self.credentials.lock().json.clone();
        if let Some(open) = held.as_ref().filter(|it| Some(&it.credentials) == stored.as_ref()) {
            return Ok(open.clone());
        }
        let open = self.open_or_create(stored).await.context(NoAccount)?;
        Ok(held.insert(open).clone())
    }

    async fn open_or_create(&self, stored: Option<Vec<u8>>) -> Result<OpenAccount, Error> {
        let builder = Account::builder_with_http(Box::new(self.transport.clone()));
        if let Some(credentials) = stored {
            if let Ok(parsed) = serde_json::from_slice(&credentials) {
                return Ok(OpenAccount {
                    account: builder.from_credentials(parsed).await?,
                    credentials,
                });
            }
            tracing::warn!("replacing the ACME account, whose file is damaged");
        }
        let new = NewAccount {
            contact: &[&self.contact()],
            terms_of_service_agreed: true,
            only_return_existing: false,
        };
        let (account, created) = builder.create(&new, self.directory.clone(), None).await?;
        let json = serde_json::to_vec(&created)?;
        let mut credentials = self.credentials.lock();
        (credentials.json, credentials.are_new) = (Some(json.clone()), true);
        Ok(OpenAccount { account, credentials: json })
    }
}

fn block_on<T>(job: impl Future<Output = anyhow::Result<T>>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    Ok(runtime.context("cannot start a job")?.block_on(job)?)
}

/// Returns the name by which RFC 9773 refers to the first certificate in `pem`.
fn identifier(pem: &[u8]) -> Option<CertificateIdentifier<'static>> {
    let leaf = CertificateDer::from_pem_slice(pem).ok()?;
    CertificateIdentifier::try_from(&leaf).ok().map(CertificateIdentifier::into_owned)
}

fn throttled(error: &Error) -> Option<&Throttled> {
    match error {
        Error::Other(error) => error.downcast_ref(),
        _ => None,
    }
}

/// Returns the `Retry-After` of a refusal, or of a poll that could not wait so long.
fn requested_wait_secs(error: &Error) -> Option<u64> {
    match error {
        Error::Timeout(Some(at)) => Some(at.saturating_duration_since(Instant::now()).as_secs()),
        _ => throttled(error).map(|throttled| throttled.secs),
    }
}

fn may_be_account_gone(error: &Error) -> bool {
    let Error::Api(problem) = error else { return false };
    matches!(problem.r#type.as_deref(), Some(NO_SUCH_ACCOUNT | UNAUTHORIZED))
}

/// Fetches the chain of a finalized order. The certificate already counts against the host's limit,
/// so a passing failure must not lose it.
async fn download(order: &mut Order) -> Result<String, Error> {
    for secs in DOWNLOAD_RETRY_SECS {
        let error = match order.poll_certificate(&POLLING).await {
            Ok(chain) => return Ok(chain),
            Err(error) => error,
        };
        let secs = secs.max(requested_wait_secs(&error).unwrap_or(0));
        if order.state().status == OrderStatus::Invalid || secs > DOWNLOAD_WAIT_MAX_SECS {
            return Err(error);
        }
        tokio::time::sleep(Duration::from_secs(secs)).await;
    }
    order.poll_certificate(&POLLING).await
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
