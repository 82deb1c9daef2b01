//! `Idempotency-Key`: naming a request to the store, and answering its retry from the receipt.

use ring::hmac;

use super::draft::Draft;
use crate::api::fields::Fields;
use crate::api::problem::status_of;
use crate::api::{Call, Problem, Route};
use crate::limits::IDEMPOTENCY_KEY_MAX_BYTES;
use crate::link::Link;
use crate::store::{Idempotency, Receipt, ReceiptRow};
use crate::sys::clock::UnixSecs;

const HEADER: &str = "Idempotency-Key";

pub(crate) fn declare(route: Route) -> Route {
    route.parameter::<String>(
        "header",
        HEADER,
        false,
        "Makes a retry with the same body safe for a day",
    )
}

pub(crate) fn of(call: &Call) -> Result<Option<Idempotency>, Problem> {
    let Some(name) = call.header(HEADER) else { return Ok(None) };
    if !(1..=IDEMPOTENCY_KEY_MAX_BYTES).contains(&name.len()) {
        return Err(Problem::field(
            HEADER,
            format_args!("must have 1 to {IDEMPOTENCY_KEY_MAX_BYTES} bytes"),
        ));
    }
    // Each caller has names of its own, so that no one can fetch another's answer.
    let caller = call.caller.key_id().map_or_else(|| call.address.to_string(), |id| id.to_string());
    // Keyed, because a body may hold a password.
    let secret = hmac::Key::new(hmac::HMAC_SHA256, &call.app.store.hash_secret());
    Ok(Some(Idempotency {
        key: digest(&secret, &caller, name),
        fingerprint: digest(&secret, &call.request.path, &call.request.body),
    }))
}

fn digest(secret: &hmac::Key, scope: &str, bytes: &[u8]) -> [u8; 16] {
    let mut context = hmac::Context::with_key(secret);
    [scope.as_bytes(), b"\n", bytes].into_iter().for_each(|part| context.update(part));
    let tag = context.sign();
    std::array::from_fn(|index| tag.as_ref()[index])
}

/// Asked before anything else, as a retry must neither use up the rate nor be validated anew.
pub(crate) fn receipt(call: &Call, request: Option<Idempotency>) -> Option<Receipt> {
    call.app.store.receipt(request?.key, call.now)
}

/// The time and the rows of a receipt, if it is for the same body.
pub(crate) fn rows(
    request: Option<Idempotency>,
    receipt: Receipt,
) -> Result<(UnixSecs, Vec<ReceiptRow>), Problem> {
    if request == Some(receipt.request) {
        Ok((receipt.at, receipt.rows))
    } else {
        Err(other_body())
    }
}

pub(crate) fn other_body() -> Problem {
    Problem::conflict("was already used with another body").at(HEADER)
}

/// A row's first status with its link as it is now, or as it was asked for if it has been deleted.
pub(crate) fn recall(
    call: &Call,
    row: ReceiptRow,
    at: UnixSecs,
    fields: impl FnOnce() -> Result<Fields, Problem>,
) -> Result<(u16, Link), Problem> {
    let (status, id, domain, code) = match row {
        ReceiptRow::Link { created, id, domain, code } => {
            (if created { 201 } else { 200 }, id, domain, code)
        }
        ReceiptRow::Unchanged => return Err(Problem::new(200, "")),
        ReceiptRow::Failed { kind, detail } => return Err(Problem::new(status_of(kind), detail)),
    };
    if let Some(link) = call.app.link(id).filter(|link| call.caller.sees(&link.spec.owner)) {
        return Ok((status, link));
    }
    let Draft { create, password } = Draft::new(call, domain, fields()?, at)?;
    let mut spec = create.spec;
    // A reply shows only whether there is a hash.
    spec.password_hash = spec.password_hash.or(password.map(|_| String::new()));
    Ok((status, Link { id, version: 1, domain, code, spec }))
}
