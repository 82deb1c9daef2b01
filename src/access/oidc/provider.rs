//! The calls to the provider. Each blocks, for some seconds at worst.

use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_lc_rs::hmac;
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreGenderClaim,
    CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm, CoreProviderMetadata,
};
use openidconnect::{
    AdditionalClaims, AuthType, AuthorizationCode, ClaimsVerificationError, ClientId, ClientSecret,
    CsrfToken, EndpointMaybeSet, EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IdToken,
    IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl,
    RequestTokenError, Scope, SyncHttpClient, TokenResponse,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use subtle::ConstantTimeEq;
use url::Url;

use crate::link::check_label;
use crate::sys::http_client;

const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const REPLY_MAX_BYTES: u64 = 1 << 20;
/// For so long the provider's description and keys are used again.
const METADATA_LIFE: Duration = Duration::from_secs(60);
/// The claims that can name a person, best first.
const NAME_CLAIMS: [&str; 4] = ["email", "preferred_username", "name", "sub"];

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;
type Token = IdToken<
    OtherClaims,
    CoreGenderClaim,
    CoreJweContentEncryptionAlgorithm,
    CoreJwsSigningAlgorithm,
>;

#[derive(Debug, Deserialize, Serialize)]
struct OtherClaims {
    #[serde(flatten)]
    all: Map<String, Value>,
}

impl AdditionalClaims for OtherClaims {}

pub struct ProviderSettings {
    pub issuer: IssuerUrl,
    pub client_id: String,
    pub client_secret: Option<String>,
    /// Those to ask for besides `openid`. With none: `profile`, `email`, and `groups` if it is offered.
    pub scopes: Vec<String>,
    /// Its name, or a path with dots.
    pub groups_claim: String,
}

/// Whom the provider vouches for.
pub struct Identity {
    pub sub: String,
    pub name: String,
    pub groups: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum SignOnError {
    #[error("the sign-on provider cannot be used: {0}")]
    Provider(String),
    #[error("this sign-on was not begun in this browser, or was begun too long ago")]
    WrongState,
    #[error("the sign-on provider refused the code, which works only once: {0}")]
    Code(String),
    #[error("the sign-on provider's token is not valid here: {0}")]
    Token(String),
}

/// One attempt to sign on.
pub struct Flow<'a> {
    /// From the browser's cookie.
    pub secret: &'a str,
    pub redirect_url: Url,
}

impl Flow<'_> {
    fn derive(&self, purpose: &str) -> String {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.secret.as_bytes());
        hex::encode(hmac::sign(&key, purpose.as_bytes()))
    }

    pub fn check_state(&self, state: &str) -> Result<(), SignOnError> {
        let is_own = !self.secret.is_empty()
            && self.derive("state").as_bytes().ct_eq(state.as_bytes()).into();
        if is_own { Ok(()) } else { Err(SignOnError::WrongState) }
    }

    fn verifier(&self) -> PkceCodeVerifier {
        PkceCodeVerifier::new(self.derive("verifier"))
    }

    fn nonce(&self) -> Nonce {
        Nonce::new(self.derive("nonce"))
    }
}

pub struct Provider {
    settings: ProviderSettings,
    agent: Agent,
    metadata: Mutex<Option<(Instant, Arc<CoreProviderMetadata>)>>,
}

impl Provider {
    /// It asks the provider nothing yet, so that the server starts while that is down.
    pub fn new(settings: ProviderSettings) -> Self {
        let config = http_client::config(&http_client::system_roots(settings.issuer.url()));
        let agent = Agent(config.timeout_global(Some(CALL_TIMEOUT)).build().new_agent());
        Self { settings, agent, metadata: Mutex::default() }
    }

    pub fn issuer(&self) -> &str {
        self.settings.issuer.as_str()
    }

    /// Returns where to send the browser.
    pub fn begin(&self, flow: &Flow<'_>) -> Result<Url, SignOnError> {
        let metadata = self.metadata(METADATA_LIFE)?;
        let mut scopes = Vec::from_iter(self.settings.scopes.iter().cloned().map(Scope::new));
        if scopes.is_empty() {
            // Some providers refuse a scope that they do not know.
            let [profile, email, groups] =
                ["profile", "email", "groups"].map(|it| Scope::new(it.into()));
            let has_groups = metadata.scopes_supported().is_some_and(|all| all.contains(&groups));
            scopes.extend([profile, email].into_iter().chain(has_groups.then_some(groups)));
        }
        scopes.retain(|scope| scope.as_str() != "openid");
        let (state, nonce) = (CsrfToken::new(flow.derive("state")), flow.nonce());
        let client = self.client(&metadata, flow);
        let request =
            client.authorize_url(CoreAuthenticationFlow::AuthorizationCode, || state, || nonce);
        let challenge = PkceCodeChallenge::from_code_verifier_sha256(&flow.verifier());
        Ok(request.add_scopes(scopes).set_pkce_challenge(challenge).url().0)
    }

    /// Exchanges the code that the browser has brought back. Check the flow's state first.
    pub fn finish(&self, flow: &Flow<'_>, code: &str) -> Result<Identity, SignOnError> {
        let client = self.client(&*self.metadata(METADATA_LIFE)?, flow);
        let exchange =
            client.exchange_code(AuthorizationCode::new(code.into())).map_err(unusable)?;
        let tokens = exchange.set_pkce_verifier(flow.verifier()).request(&self.agent);
        let tokens = tokens.map_err(|error| match error {
            RequestTokenError::ServerResponse(reply)
                if reply.error().as_ref() == "invalid_grant" =>
            {
                SignOnError::Code(reply.to_string())
            }
            other => unusable(other),
        })?;
        let token =
            tokens.id_token().ok_or_else(|| SignOnError::Token("there is no ID token".into()))?;
        let token: Token = token.to_string().parse().map_err(invalid)?;
        let verify = |client: &Client| token.claims(&client.id_token_verifier(), &flow.nonce());
        let verified = match verify(&client) {
            // The provider may have a new key.
            Err(ClaimsVerificationError::SignatureVerification(_)) => {
                verify(&self.client(&*self.metadata(Duration::ZERO)?, flow))
            }
            verified => verified,
        };
        let verified = verified.map_err(invalid)?;
        let mut claims = vec![serde_json::to_value(verified).map_err(invalid)?];
        // Many providers put the groups and the name only there.
        let is_whole = self.groups(&claims[0]).is_some() && claims[0].get(NAME_CLAIMS[0]).is_some();
        let user_info =
            client.user_info(tokens.access_token().clone(), Some(verified.subject().clone()));
        if let Some(request) = user_info.ok().filter(|_| !is_whole) {
            match request.request::<OtherClaims, CoreGenderClaim, _>(&self.agent) {
                Ok(more) => claims.push(serde_json::to_value(more).map_err(invalid)?),
                Err(_) if self.groups(&claims[0]).is_some() => {}
                Err(error) => return Err(unusable(error)),
            }
        }
        let mut names = NAME_CLAIMS
            .iter()
            .flat_map(|name| claims.iter().filter_map(move |it| it[name].as_str()));
        Ok(Identity {
            sub: verified.subject().to_string(),
            name: names.find(|name| check_label(name).is_ok()).unwrap_or("a person").into(),
            groups: claims.iter().find_map(|it| self.groups(it)).unwrap_or_default(),
        })
    }

    /// The claim is a list of names, or one name.
    fn groups(&self, claims: &Value) -> Option<Vec<String>> {
        let name = &self.settings.groups_claim;
        let nested = || name.split('.').try_fold(claims, |object, part| object.get(part));
        let claim = claims.get(name).or_else(nested)?;
        let items = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
        Some(items.iter().filter_map(Value::as_str).map(String::from).collect())
    }

    fn metadata(&self, max_age: Duration) -> Result<Arc<CoreProviderMetadata>, SignOnError> {
        if let Some((_, kept)) = self.metadata.lock().as_ref().filter(|it| it.0.elapsed() < max_age)
        {
            return Ok(Arc::clone(kept));
        }
        let found = CoreProviderMetadata::discover(&self.settings.issuer, &self.agent);
        let found = Arc::new(found.map_err(unusable)?);
        *self.metadata.lock() = Some((Instant::now(), Arc::clone(&found)));
        Ok(found)
    }

    fn client(&self, metadata: &CoreProviderMetadata, flow: &Flow<'_>) -> Client {
        let id = ClientId::new(self.settings.client_id.clone());
        let secret = self.settings.client_secret.clone().map(ClientSecret::new);
        let methods = metadata.token_endpoint_auth_methods_supported();
        let takes_basic =
            methods.is_none_or(|it| it.contains(&CoreClientAuthMethod::ClientSecretBasic));
        CoreClient::from_provider_metadata(metadata.clone(), id, secret)
            .set_auth_type(if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody })
            .set_redirect_uri(RedirectUrl::from_url(flow.redirect_url.clone()))
    }
}

struct Agent(ureq::Agent);

impl SyncHttpClient for Agent {
    type Error = ureq::Error;

    fn call(&self, request: HttpRequest) -> Result<HttpResponse, ureq::Error> {
        let (head, body) = match request.body().is_empty() {
            true => self.0.run(request.map(drop))?.into_parts(),
            false => self.0.run(request)?.into_parts(),
        };
        let body = body.into_with_config().limit(REPLY_MAX_BYTES).read_to_vec()?;
        Ok(HttpResponse::from_parts(head, body))
    }
}

fn unusable(error: impl std::error::Error + Send + Sync + 'static) -> SignOnError {
    SignOnError::Provider(format!("{:#}", anyhow::Error::new(error)))
}

fn invalid(error: impl std::error::Error + Send + Sync + 'static) -> SignOnError {
    SignOnError::Token(format!("{:#}", anyhow::Error::new(error)))
}
