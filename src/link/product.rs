//! The other shorteners whose APIs a server can offer, and the paths that each then takes from links.

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Product {
    Yourls,
    Shlink,
}

impl Product {
    pub const ALL: [Self; 2] = [Self::Yourls, Self::Shlink];

    /// As a flag's value.
    pub fn name(self) -> &'static str {
        ["yourls", "shlink"][self as usize]
    }

    /// Returns the one code, and the start of the other codes, that its API can hide.
    pub fn codes(self) -> [&'static [u8]; 2] {
        match self {
            Self::Yourls => [b"yourls-api.php", b"yourls-api.php?"],
            Self::Shlink => [b"rest", b"rest/"],
        }
    }

    /// Returns the product whose API takes addresses of a link with this code.
    #[inline]
    pub fn hiding(code: &[u8], forwards_path: bool) -> Option<Self> {
        Self::ALL.into_iter().find(|product| {
            let [whole, start] = product.codes();
            code.starts_with(start)
                || (code == whole && (forwards_path || *product == Self::Yourls))
        })
    }
}

/// A set of products.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Products(u8);

impl Products {
    pub fn has(self, product: Product) -> bool {
        self.0 >> product as u8 & 1 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Product> {
        Product::ALL.into_iter().filter(move |product| self.has(*product))
    }

    /// Whether one of their APIs is at a request's path.
    #[inline]
    pub fn serve(self, path: &str) -> bool {
        let product = || Product::hiding(path.as_bytes().get(1..)?, false);
        self.0 != 0 && product().is_some_and(|product| self.has(product))
    }
}

impl FromIterator<Product> for Products {
    fn from_iter<I: IntoIterator<Item = Product>>(products: I) -> Self {
        Self(products.into_iter().fold(0, |bits, product| bits | 1 << product as u8))
    }
}
