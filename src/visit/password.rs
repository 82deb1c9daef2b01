//! Checks the password that a visitor has posted, and limits guessing.

use super::context::{Visit, VisitContext};
use crate::access::{BucketKey, Rate, password};
use crate::http::Abandoned;
use crate::limits::PASSWORD_MAX_BYTES;
use crate::redirect::VisitOutcome;
use crate::service::Lane;
use crate::store::LinkRef;
use crate::sys::fair_queue::Tenant;

/// Wrong passwords a minute at one link: from one address, and from all together.
const GUESSES_PER_CLIENT: u64 = 10;
const GUESSES_PER_LINK: u64 = 100;

/// Fails with the visit's outcome, unless `form` has the link's password or the link needs none.
pub(super) async fn check_password(
    context: &VisitContext,
    visit: &Visit<'_>,
    link: LinkRef<'_>,
    form: Vec<u8>,
    abandoned: &Abandoned,
) -> Result<(), VisitOutcome<'static>> {
    let Some(hash) = link.password_hash() else { return Ok(()) };
    let guess = guess_in(form).ok_or(VisitOutcome::WrongPassword)?;
    let address = context.client_address(visit);
    let (client, all) = (BucketKey::address(address).at_link(link.id()), BucketKey::id(link.id()));
    let [client_rate, link_rate] = [GUESSES_PER_CLIENT, GUESSES_PER_LINK].map(Rate::per_minute);
    let guesses = &context.guesses;
    // The client's comes first, so that one client alone cannot use up the link's.
    guesses.take(client, client_rate, visit.now).map_err(VisitOutcome::TooManyGuesses)?;
    guesses.take(all, link_rate, visit.now).map_err(VisitOutcome::TooManyGuesses)?;
    let lane = if password::is_costly(hash) { Lane::Costly } else { Lane::Guess };
    let entered = context.shortener.pool.enter(lane, Tenant::address(address), guess.len()).await;
    let is_checked = entered.is_ok() && !abandoned.is_set();
    if is_checked && !password::verify(guess.as_bytes(), hash) {
        return Err(VisitOutcome::WrongPassword);
    }
    // Only a wrong guess counts.
    guesses.give_back(client, client_rate);
    guesses.give_back(all, link_rate);
    if is_checked { Ok(()) } else { Err(VisitOutcome::Unavailable) }
}

fn guess_in(form: Vec<u8>) -> Option<String> {
    let (_, guess) = url::form_urlencoded::parse(&form).find(|(name, _)| name == "password")?;
    (guess.len() <= PASSWORD_MAX_BYTES).then(|| guess.into_owned())
}
