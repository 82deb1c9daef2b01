//! Keeps links and the APIs of other products out of each other's paths.

use std::ops::ControlFlow;

use super::{Error, Shortener};
use crate::link::{Code, Link, Product, Spec};
use crate::store::LinkRef;

impl Shortener {
    /// Fails if the API of a product that this node or another serves would hide the link.
    pub(super) fn check_not_hidden(&self, code: &Code, spec: &Spec) -> Result<(), Error> {
        let is_served = |product: &Product| {
            self.settings.products.has(*product)
                || self
                    .cluster
                    .as_ref()
                    .is_some_and(|cluster| cluster.products.all.load().has(*product))
        };
        match Product::hiding(code.as_bytes(), spec.flags.forward_path).filter(is_served) {
            Some(product) => {
                let cause = format!("is reserved: --compat {} serves that path", product.name());
                Err(Error::field("alias", cause))
            }
            None => Ok(()),
        }
    }

    /// Returns the short URL of a stored link that the product's API would hide. It is quick if there is none.
    pub fn hidden_link(&self, product: Product) -> Result<Option<String>, Error> {
        let view = self.store.view();
        let mut found = None;
        if let Some(shard) = self.as_shard() {
            let domains = Vec::from_iter(view.catalog().domains().map(|domain| domain.id));
            let is_hidden = |link: &Link| {
                Product::hiding(link.code.as_bytes(), link.spec.flags.forward_path).is_some()
            };
            found = shard.fetch_starting(&domains, product.codes())?.into_iter().find(is_hidden);
        } else if self.store.hidden_links(product) > 0 {
            self.scan(None, None, |link: LinkRef<'_>| {
                if Product::hiding(link.code(), link.forwards_path()) != Some(product) {
                    return ControlFlow::Continue(());
                }
                found = Some(link.to_link());
                ControlFlow::Break(())
            })?;
        }
        Ok(found.map(|link| self.short_url(view.catalog(), link.domain, &link.code)))
    }
}
