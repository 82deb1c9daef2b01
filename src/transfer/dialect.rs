//! The product that wrote a file, where that changes what a cell means or what goes without saying.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FileDialect {
    Plain,
    /// Our own export: every value is exact.
    Shorthop,
    Shlink,
    Yourls,
    Dub,
    Kutt,
    Polr,
    /// WordPress's Redirection plugin.
    WordPress,
    Cloudflare,
    Netlify,
    Vercel,
    Nginx,
    Apache,
}

impl FileDialect {
    /// Recognises a product by the normalized names of its columns.
    pub fn of_columns(normalized: &[String]) -> Self {
        let has = |name: &str| normalized.iter().any(|own| own == name);
        let (has_all, has_any) =
            (|names: &str| names.split(' ').all(has), |names: &str| names.split(' ').any(has));
        if has_all("code url redirectstatus forwardpath keyid") {
            Self::Shorthop
        } else if has_all("shortcode shorturl longurl")
            || has_all("createdat shorturl longurl title tags visits")
        {
            Self::Shlink
        } else if has_all("source target regex") {
            Self::WordPress
        } else if has_all("source target hits") {
            Self::Yourls
        } else if has_all("shortlink destinationurl")
            || has_all("shortlink url key")
            || has_all("link url clicks createdat")
        {
            Self::Dub
        } else if has_all("address target") && has_any("visitcount banned") {
            Self::Kutt
        } else if has_all("shorturl longurl secretkey") {
            Self::Polr
        } else if has_all("sourceurl targeturl")
            && has_any(
                "statuscode preservequerystring includesubdomains subpathmatching preservepathsuffix",
            )
        {
            Self::Cloudflare
        } else {
            Self::Plain
        }
    }

    /// Returns what a message calls a table that this product wrote.
    pub fn table_name(self) -> &'static str {
        match self {
            Self::Shorthop => "a Shorthop export",
            Self::Shlink => "a Shlink export",
            Self::Yourls => "a YOURLS export",
            Self::Dub => "a Dub export",
            Self::Kutt => "a Kutt export",
            Self::Polr => "a Polr table",
            Self::WordPress => "WordPress redirects",
            Self::Cloudflare => "Cloudflare Bulk Redirects",
            _ => "a table",
        }
    }

    /// Returns the status of a row that has none.
    pub fn default_status(self) -> Option<u16> {
        match self {
            Self::Polr | Self::WordPress | Self::Cloudflare | Self::Netlify => Some(301),
            Self::Vercel => Some(308),
            _ => None,
        }
    }

    /// Whether it is a site's list of redirects, and not a shortener's links.
    pub fn is_redirect_list(self) -> bool {
        matches!(self, Self::Cloudflare | Self::Netlify | Self::Vercel | Self::Nginx | Self::Apache)
    }
}
