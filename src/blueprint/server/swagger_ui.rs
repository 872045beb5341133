//! Serves `/openapi.json` and Swagger UI. The assets are embedded, so they work offline.

use std::io::{Cursor, Read};

use utoipa_swagger_ui_vendored::SWAGGER_UI_VENDORED;
use zip::ZipArchive;

use super::http::{Response, StatusCode};
use super::openapi;

const PAGE: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>cyclopsctl blueprint</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="/docs/swagger-ui.css">
<div id="docs"></div>
<script src="/docs/swagger-ui-bundle.js"></script>
<script src="/docs/start.js"></script>
"#;

const START_SCRIPT: &str =
    "SwaggerUIBundle({url: '/openapi.json', dom_id: '#docs', tryItOutEnabled: true});";

/// Forbids external resources, and framing (clickjacking).
const CONTENT_SECURITY_POLICY: &str =
    "default-src 'self'; img-src data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'";

const JAVASCRIPT: &str = "text/javascript; charset=utf-8";

pub fn serve_asset(path: &str) -> Option<Response> {
    let respond = |content_type, body: Vec<u8>| Response::new(StatusCode::OK, content_type, body);
    Some(match path.trim_end_matches('/') {
        "/openapi.json" => Response::from_json(&openapi::build_document()),
        "" | "/docs" => respond("text/html", PAGE.into())
            .with_header("Content-Security-Policy", CONTENT_SECURITY_POLICY),
        "/docs/start.js" => respond(JAVASCRIPT, START_SCRIPT.into()),
        "/docs/swagger-ui-bundle.js" => {
            respond(JAVASCRIPT, extract_asset("/dist/swagger-ui-bundle.js")?)
        }
        "/docs/swagger-ui.css" => respond("text/css", extract_asset("/dist/swagger-ui.css")?),
        _ => return None,
    })
}

fn extract_asset(suffix: &str) -> Option<Vec<u8>> {
    let mut archive = ZipArchive::new(Cursor::new(SWAGGER_UI_VENDORED)).ok()?;
    let name = archive.file_names().flatten().find(|name| name.ends_with(suffix))?.into_owned();
    let mut bytes = Vec::new();
    archive.by_name(&name).ok()?.read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
