//! Checks the password that a visitor has posted, and limits guessing.

use super::context::{Visit, VisitContext};
use crate::access::{BucketKey, Rate, password};
use crate::limits::PASSWORD_MAX_BYTES;
use crate::redirect::VisitOutcome;
use crate::service::Lane;
use crate::store::LinkRef;

/// Wrong passwords a minute at one link: from one address, and from all together.
const GUESSES_PER_CLIENT: u64 = 10;
const GUESSES_PER_LINK: u64 = 100;

/// Fails with the visit's outcome, unless `form` has the link's password or the link needs none.
pub(super) async fn check_password(
    context: &VisitContext,
    visit: &Visit<'_>,
    link: LinkRef<'_>,
    form: Vec<u8>,
) -> Result<(), VisitOutcome<'static>> {
    let Some(hash) = link.password_hash() else { return Ok(()) };
    let guess = guess_in(form).ok_or(VisitOutcome::WrongPassword)?;
    let client = BucketKey::address(context.client_address(visit)).at_link(link.id());
    // The client's comes first, so that one client alone cannot use up the link's.
    let buckets = [
        (client, Rate::per_minute(GUESSES_PER_CLIENT)),
        (BucketKey::id(link.id()), Rate::per_minute(GUESSES_PER_LINK)),
    ];
    for (client, rate) in buckets {
        context.guesses.take(client, rate, visit.now).map_err(VisitOutcome::TooManyGuesses)?;
    }
    let entered = context.shortener.pool.enter(Lane::Guess, guess.len()).await;
    if entered.is_ok() && !password::verify(guess.as_bytes(), hash) {
        return Err(VisitOutcome::WrongPassword);
    }
    // Only a wrong guess counts.
    buckets.into_iter().for_each(|(client, rate)| context.guesses.give_back(client, rate));
    entered.map_err(|_| VisitOutcome::Unavailable)
}

fn guess_in(form: Vec<u8>) -> Option<String> {
    let (_, guess) = url::form_urlencoded::parse(&form).find(|(name, _)| name == "password")?;
    (guess.len() <= PASSWORD_MAX_BYTES).then(|| guess.into_owned())
}
