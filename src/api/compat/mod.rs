//! The shapes of other products' APIs, on the same links, keys and limits. Two small ones are always
//! served, and ignore unknown fields. YOURLS's and Shlink's are served on request.

mod form;
mod shlink;
mod shorten;
mod urls;
mod yourls;

use super::Call;
use super::route::Route;
use crate::http::Method;
use crate::link::{Link, Product};
use crate::service::{Error, LinkName};

/// The OpenAPI document leaves these out, as each product describes its own.
pub fn routes_of_product(product: Product) -> Vec<Route> {
    match product {
        Product::Yourls => yourls::routes(),
        Product::Shlink => shlink::routes(),
    }
}

pub(super) fn routes() -> Vec<Route> {
    [urls::routes(), shorten::routes()].into_iter().flatten().collect()
}

/// Reads a link for a product that has no trash.
async fn untrashed_link(call: &Call, name: LinkName<'_>) -> Result<Link, Error> {
    call.shortener.enter_for_lookup(&call.caller).await?;
    let link = Some(call.shortener.link(&call.caller, name)?)
        .filter(|it| it.spec.limits.trashed_at.is_none());
    link.ok_or_else(|| Error::not_found("the link is in the trash"))
}

/// Both products create links by `GET`. Whoever asks only for the head does not mean to.
fn refuse_head(call: &Call) -> Result<(), Error> {
    match call.request.method {
        Method::Head => Err(Error::invalid("HEAD creates no link")),
        _ => Ok(()),
    }
}
