//! A link's QR code, as SVG or PNG.

use std::fmt::Write;

use qrcode::types::QrError;
use qrcode::{Color, QrCode};

use crate::access::Allow;
use crate::api::{Answer, ApiReply, Call, Route};
use crate::http::Method;
use crate::service::{Error, Lane};

/// The light margin that readers need, in modules.
const QUIET_ZONE: usize = 4;
/// A PNG is at least this wide, with a whole number of pixels to a module.
const PNG_MIN_PIXELS: usize = 1024;

#[derive(schemars::JsonSchema)]
#[schemars(rename_all = "lowercase", inline)]
enum QrFormat {
    Svg,
    Png,
}

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::Get, "/api/v1/links/{code}/qr", Allow::Readers, Lane::Slow, image)
            .summary("getQrCode", "A QR code of the link's short URL")
            .link_in_path()
            .query::<QrFormat>("format", "The kind of image; svg by default")
            .returns_raw(200, "image/svg+xml", "The QR code")
            .returns_raw(200, "image/png", "The QR code"),
    ]
}

async fn image(call: Call) -> Answer {
    let format = match call.query("format") {
        None | Some("svg") => QrFormat::Svg,
        Some("png") => QrFormat::Png,
        Some(_) => return Err(Error::field("format", "must be svg or png").into()),
    };
    let symbol =
        QrImage::of(&call.short_url(&call.shortener.link(&call.caller, call.link_name())?))
            .map_err(|error| Error::invalid(format!("the short URL fits no QR code: {error}")))?;
    Ok(match format {
        QrFormat::Svg => ApiReply::bytes(200, "image/svg+xml", symbol.svg().into_bytes()),
        QrFormat::Png => {
            ApiReply::bytes(200, "image/png", symbol.png().map_err(Error::unavailable)?)
        }
    })
}

/// A QR code with its quiet zone: a square of dark and light modules.
pub struct QrImage(QrCode);

impl QrImage {
    pub fn of(text: &str) -> Result<QrImage, QrError> {
        QrCode::new(text).map(QrImage)
    }

    pub fn side(&self) -> usize {
        self.0.width() + 2 * QUIET_ZONE
    }

    /// Everything outside the code is light.
    pub fn is_dark(&self, x: usize, y: usize) -> bool {
        let code = QUIET_ZONE..QUIET_ZONE + self.0.width();
        code.contains(&x)
            && code.contains(&y)
            && self.0[(x - QUIET_ZONE, y - QUIET_ZONE)] == Color::Dark
    }

    /// One path, with a rectangle for each run of dark modules in a row.
    fn svg(&self) -> String {
        let side = self.side();
        let mut path = String::new();
        for y in 0..side {
            for x in (1..side).filter(|&x| self.is_dark(x, y) && !self.is_dark(x - 1, y)) {
                let run = (x..side).take_while(|&x| self.is_dark(x, y)).count();
                let _ = write!(path, "M{x} {y}h{run}v1h-{run}z");
            }
        }
        let size = side * 8;
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{size}\" height=\"{size}\" \
             viewBox=\"0 0 {side} {side}\" shape-rendering=\"crispEdges\">\
             <rect width=\"{side}\" height=\"{side}\" fill=\"#fff\"/><path d=\"{path}\"/></svg>\n"
        )
    }

    /// One bit a pixel, set for white.
    fn png(&self) -> Result<Vec<u8>, png::EncodingError> {
        let scale = PNG_MIN_PIXELS.div_ceil(self.side());
        let pixels = self.side() * scale;
        let mut rows = Vec::new();
        for y in 0..self.side() {
            let mut row = vec![0xff_u8; pixels.div_ceil(8)];
            for x in (0..pixels).filter(|x| self.is_dark(x / scale, y)) {
                row[x / 8] &= !(0x80 >> (x % 8));
            }
            rows.extend(row.repeat(scale));
        }
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, pixels as u32, pixels as u32);
        encoder.set_color(png::ColorType::Grayscale);
        encoder.set_depth(png::BitDepth::One);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&rows)?;
        writer.finish()?;
        Ok(file)
    }
}
