//! Keys, and what the caller's own may do.

use crate::access::Allow;
use crate::api::{Answer, ApiReply, Call, Route};
use crate::http::Method;
use crate::link::KeyId;
use crate::service::Lane;
use crate::wire::{KeyInput, KeyList, KeyView, Me};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::Get, "/api/v1/me", Allow::AnyKey, Lane::Read, me)
            .summary("getMe", "What the caller may do")
            .returns::<Me>(200, "The caller"),
        Route::new(Method::Post, "/api/v1/keys", Allow::Admin, Lane::Change, create)
            .summary("createKey", "Make a key")
            .body::<KeyInput>()
            .returns::<KeyView>(201, "The key, shown this once"),
        Route::new(Method::Get, "/api/v1/keys", Allow::Auditors, Lane::Slow, list)
            .summary("listKeys", "List the keys that are not revoked")
            .returns::<KeyList>(200, "The keys, without their secrets"),
        Route::new(Method::Delete, "/api/v1/keys/{id}", Allow::Admin, Lane::Read, revoke)
            .summary("revokeKey", "Revoke a key; its links stay live")
            .parameter::<KeyId>("path", "id", true, "The key's id")
            .returns_nothing(204, "Revoked")
            .fails(404, "There is no such key"),
    ]
}

async fn me(call: Call) -> Answer {
    Ok(ApiReply::json(200, &call.shortener.me(&call.caller).await?))
}

async fn create(call: Call) -> Answer {
    Ok(ApiReply::json(201, &call.shortener.create_key(&call.caller, call.json()?).await?))
}

async fn list(call: Call) -> Answer {
    Ok(ApiReply::json(200, &call.shortener.keys(&call.caller)?))
}

async fn revoke(call: Call) -> Answer {
    call.shortener.revoke_key(&call.caller, call.segment.parse().ok().map(KeyId)).await?;
    Ok(ApiReply::empty(204))
}
