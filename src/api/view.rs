//! A link as JSON.

use super::{App, Reply};
use crate::link::Link;
use crate::service::shortener::host_name;
use crate::store::Catalog;
use crate::wire::LinkView;

pub(crate) fn link_view(app: &App, catalog: &Catalog, link: &Link) -> LinkView {
    LinkView {
        code: link.code.to_string(),
        short_url: app.short_url_in(catalog, link.domain, &link.code),
        domain: host_name(catalog, link.domain).into(),
        has_password: link.spec.password_hash.is_some(),
        clicks: app.clicks.total(link),
        fields: link.spec.clone().into(),
    }
}

pub(crate) fn link_reply(app: &App, status: u16, link: &Link) -> Reply {
    let view = app.store.view();
    Reply::json(status, &crate::api::view::link_view(app, view.catalog(), link))
        .header("ETag", etag(link))
}

/// It holds the ID, so that a remade alias never matches its forerunner's tag.
pub(crate) fn etag(link: &Link) -> String {
    format!("\"{}-{}\"", link.id, link.version)
}
