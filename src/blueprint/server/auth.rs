//! Validates the token, `Host` and `Origin`. Requests incur provider costs, and any web page can
//! send one to localhost.

use std::net::IpAddr;
use std::str::FromStr;

use anyhow::Result;
use reqwest::Url;

use super::http::{ApiError, Request, Response, StatusCode};
use crate::error::make_user_error;
use crate::secrets::Secret;
use crate::text;

pub const TOKEN_VARIABLE: &str = "CYCLOPSCTL_API_TOKEN";

pub struct AccessPolicy {
    is_on_loopback: bool,
    token: Option<Secret>,
    origins: Vec<WebOrigin>,
}

/// A serialized origin, such as `http://localhost:3000`.
#[derive(Clone)]
pub struct WebOrigin(String);

impl AccessPolicy {
    pub fn new(address: IpAddr, token: Option<Secret>, origins: Vec<WebOrigin>) -> Result<Self> {
        if !address.is_loopback() && token.is_none() {
            return Err(make_user_error(
                format!("--host {address} is not a loopback address, so it requires a token"),
                format!("set {TOKEN_VARIABLE} to a long random string, or omit --host"),
            ));
        }
        Ok(Self { is_on_loopback: address.is_loopback(), token, origins })
    }

    pub fn handle_request(
        &self,
        request: &Request,
        next_handler: impl FnOnce() -> Response,
    ) -> Response {
        if let Err(error) = self.validate_host_and_origin(request) {
            return error.to_response();
        }
        // A CORS preflight request has no `Authorization` header.
        let is_preflight = request.method == "OPTIONS"
            && request.get_header("Access-Control-Request-Method").is_some();
        let response = if is_preflight {
            Response::no_content()
                .with_header("Access-Control-Allow-Methods", "GET, POST")
                .with_header(
                    "Access-Control-Allow-Headers",
                    "Authorization, Content-Type, Last-Event-ID",
                )
        } else if request.path.starts_with("/api/") && !self.has_valid_token(request) {
            let hint = format!("send the header `Authorization: Bearer` with {TOKEN_VARIABLE}");
            ApiError::new(StatusCode::UNAUTHORIZED, "the token is missing or invalid", hint)
                .to_response()
                .with_header("WWW-Authenticate", "Bearer")
        } else {
            next_handler()
        };
        match self.find_allowed_origin(request) {
            Some(WebOrigin(origin)) => response.with_header("Access-Control-Allow-Origin", origin),
            None => response,
        }
    }

    fn validate_host_and_origin(&self, request: &Request) -> Result<(), ApiError> {
        let host = request.get_header("Host").unwrap_or_default();
        // Prevents DNS rebinding, which would pass the same-origin check below.
        if self.is_on_loopback && !is_loopback(host) {
            let message =
                format!("the Host `{}` is not a loopback host", text::truncate_line(host, 80));
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                message,
                "use localhost or 127.0.0.1",
            ));
        }
        let is_same_origin =
            |origin: &str| origin.split_once("://").is_some_and(|(_, rest)| rest == host);
        match request.get_header("Origin") {
            Some(origin)
                if !is_same_origin(origin) && self.find_allowed_origin(request).is_none() =>
            {
                let message =
                    format!("the Origin `{}` is not allowed", text::truncate_line(origin, 80));
                let hint = "start the server with --allow-origin and that origin";
                Err(ApiError::new(StatusCode::FORBIDDEN, message, hint))
            }
            _ => Ok(()),
        }
    }

    fn find_allowed_origin(&self, request: &Request) -> Option<&WebOrigin> {
        self.origins.iter().find(|WebOrigin(allowed)| request.get_header("Origin") == Some(allowed))
    }

    fn has_valid_token(&self, request: &Request) -> bool {
        let Some(token) = &self.token else { return true };
        let credentials =
            request.get_header("Authorization").and_then(|value| value.split_once(' '));
        // Compare hashes, so that timing does not leak the token.
        credentials.is_some_and(|(scheme, credentials)| {
            scheme.eq_ignore_ascii_case("Bearer")
                && text::hash_sha256(credentials.trim()) == text::hash_sha256(token.expose())
        })
    }
}

/// Ignores the port, which a tunnel or container may remap.
fn is_loopback(host: &str) -> bool {
    let with_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = with_port.map_or(host, |(name, _)| name);
    name.eq_ignore_ascii_case("localhost")
        || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

impl FromStr for WebOrigin {
    type Err = &'static str;

    fn from_str(input: &str) -> Result<Self, Self::Err> {
        let origin =
            Url::parse(input).ok().map(|url| url.origin()).filter(|origin| origin.is_tuple());
        let origin = origin.filter(|_| !input.contains('*'));
        origin
            .map(|origin| Self(origin.ascii_serialization()))
            .ok_or("expected a single origin, such as http://localhost:3000")
    }
}
