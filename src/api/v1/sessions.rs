//! The sessions of people who have signed on.

use schemars::JsonSchema;
use serde::Serialize;

use crate::access::Allow;
use crate::api::cookies::SESSION;
use crate::api::{Answer, ApiReply, Call, Route};
use crate::http::Method;
use crate::service::Lane;
use crate::wire::SessionList;

#[derive(Serialize, JsonSchema)]
struct SignOn {
    /// Whether people can sign on, at `/-/oidc/login`.
    available: bool,
}

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::Get, "/api/v1/sign-on", Allow::Anyone, Lane::Read, sign_on)
            .summary("getSignOn", "Whether the server has single sign-on")
            .returns::<SignOn>(200, "The answer"),
        Route::new(Method::Get, "/api/v1/sessions", Allow::Auditors, Lane::Slow, list)
            .summary("listSessions", "List the sessions that have not ended")
            .returns::<SessionList>(200, "The sessions"),
        Route::new(Method::Delete, "/api/v1/sessions/{id}", Allow::Admin, Lane::Read, revoke)
            .summary(
                "revokeSession",
                "End a session; revoking the person's key_id ends all of theirs",
            )
            .parameter::<String>("path", "id", true, "The session's id")
            .returns_nothing(204, "Ended")
            .fails(404, "There is no such session"),
        Route::new(Method::Delete, "/api/v1/session", Allow::AnyKey, Lane::Read, sign_out)
            .summary("signOut", "End the caller's own session")
            .returns_nothing(204, "Ended")
            .fails(404, "The caller has no session"),
    ]
}

async fn sign_on(call: Call) -> Answer {
    Ok(ApiReply::json(200, &SignOn { available: call.shortener.settings.sign_on.is_some() }))
}

async fn list(call: Call) -> Answer {
    Ok(ApiReply::json(200, &call.shortener.sessions(&call.caller)?))
}

async fn revoke(call: Call) -> Answer {
    call.shortener.revoke_session(&call.caller, &call.segment).await?;
    Ok(ApiReply::empty(204))
}

async fn sign_out(call: Call) -> Answer {
    call.shortener.sign_out(&call.caller).await?;
    Ok(SESSION
        .removals()
        .into_iter()
        .fold(ApiReply::empty(204), |reply, it| reply.header("Set-Cookie", it)))
}
