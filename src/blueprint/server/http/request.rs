//! Parses an HTTP request, enforcing the header and body size limits.

use std::io::{self, BufRead, BufReader, Read, Write};

use httparse::Status;
use reqwest::StatusCode;

use super::error::ApiError;
use super::peer::is_timeout;
use crate::limits::{MAX_API_BODY_BYTES, MAX_API_HEADER_BYTES};

pub struct Request {
    pub method: String,
    /// Excludes the query string.
    pub path: String,
    pub body: Vec<u8>,
    headers: Vec<(String, String)>,
}

impl Request {
    pub fn get_header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(other, _)| other.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    pub(super) fn read_from(connection: impl Read + Write) -> Result<Self, ApiError> {
        let mut reader = BufReader::new(connection);
        let mut request = Self::read_head(&mut reader)?;
        let length = request.get_header("Content-Length").unwrap_or("0");
        let length: u64 =
            length.parse().map_err(|_| make_malformed_error("invalid Content-Length"))?;
        if length > MAX_API_BODY_BYTES {
            return Err(make_too_large_error());
        }
        if request.get_header("Expect").is_some() {
            reader
                .get_mut()
                .write_all(b"HTTP/1.1 100 Continue\r\n\r\n")
                .map_err(make_incomplete_error)?;
        }
        request.body = match request.get_header("Transfer-Encoding") {
            None => read_bytes(&mut reader, length)?,
            Some(coding) if coding.eq_ignore_ascii_case("chunked") => read_chunks(&mut reader)?,
            Some(_) => return Err(make_malformed_error("unsupported Transfer-Encoding")),
        };
        Ok(request)
    }

    fn read_head(reader: &mut impl BufRead) -> Result<Self, ApiError> {
        let mut head = Vec::new();
        while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
            head.extend(read_line(reader, MAX_API_HEADER_BYTES - head.len() as u64)?);
        }
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head).map_err(make_malformed_error)?;
        let (method, target) =
            parsed.method.zip(parsed.path).ok_or(make_malformed_error("missing request line"))?;
        let copy_header = |header: &httparse::Header| {
            (header.name.to_owned(), String::from_utf8_lossy(header.value).into_owned())
        };
        Ok(Self {
            method: method.into(),
            path: target.split('?').next().unwrap_or_default().into(),
            body: Vec::new(),
            headers: parsed.headers.iter().map(copy_header).collect(),
        })
    }
}

fn read_chunks(reader: &mut impl BufRead) -> Result<Vec<u8>, ApiError> {
    let mut body = Vec::new();
    loop {
        let line = read_line(reader, MAX_API_HEADER_BYTES)?;
        let Ok(Status::Complete((_, length))) = httparse::parse_chunk_size(&line) else {
            return Err(make_malformed_error("invalid chunk size"));
        };
        if length > MAX_API_BODY_BYTES - body.len() as u64 {
            return Err(make_too_large_error());
        }
        body.extend(read_bytes(reader, length)?);
        read_line(reader, MAX_API_HEADER_BYTES)?;
        if length == 0 {
            return Ok(body);
        }
    }
}

fn read_line(reader: &mut impl BufRead, max_bytes: u64) -> Result<Vec<u8>, ApiError> {
    let mut line = Vec::new();
    let length =
        reader.take(max_bytes).read_until(b'\n', &mut line).map_err(make_incomplete_error)?;
    if line.ends_with(b"\n") {
        Ok(line)
    } else if length as u64 == max_bytes {
        let message =
            format!("the headers exceed the limit of {} KiB", MAX_API_HEADER_BYTES / 1024);
        Err(ApiError::new(
            StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            message,
            "send smaller headers",
        ))
    } else {
        Err(make_incomplete_error(io::ErrorKind::UnexpectedEof.into()))
    }
}

fn read_bytes(reader: &mut impl Read, length: u64) -> Result<Vec<u8>, ApiError> {
    let mut bytes = vec![0; length as usize];
    reader.read_exact(&mut bytes).map_err(make_incomplete_error)?;
    Ok(bytes)
}

fn make_malformed_error(reason: impl std::fmt::Display) -> ApiError {
    let message = format!("the request is not valid HTTP: {reason}");
    ApiError::new(StatusCode::BAD_REQUEST, message, "use HTTP/1.1, without TLS")
}

fn make_too_large_error() -> ApiError {
    let message = format!("the body exceeds the limit of {} KiB", MAX_API_BODY_BYTES / 1024);
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message, "send a smaller body")
}

fn make_incomplete_error(error: io::Error) -> ApiError {
    let status =
        if is_timeout(&error) { StatusCode::REQUEST_TIMEOUT } else { StatusCode::BAD_REQUEST };
    ApiError::new(status, "the request is incomplete", "retry the request")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse_body(bytes: &[u8]) -> Option<Vec<u8>> {
        Request::read_from(io::Cursor::new(bytes.to_vec())).ok().map(|request| request.body)
    }

    proptest! {
        #![proptest_config(crate::build_proptest_config())]

        #[test]
        fn body_is_parsed_only_from_complete_request(
            chunks in prop::collection::vec(prop::collection::vec(any::<u8>(), 1..40), 0..5),
            truncation: prop::sample::Index,
        ) {
            let body = chunks.concat();
            let head = |framing: &str| format!("POST /a HTTP/1.1\r\n{framing}\r\n\r\n").into_bytes();
            let sized = [head(&format!("content-length: {}", body.len())), body.clone()].concat();
            let mut chunked = head("Transfer-Encoding: chunked");
            for chunk in chunks.iter().chain([&Vec::new()]) {
                chunked.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
            }
            for request in [sized, chunked] {
                prop_assert_eq!(parse_body(&request), Some(body.clone()));
                prop_assert_eq!(parse_body(&request[..truncation.index(request.len())]), None);
            }
        }

        #[test]
        fn arbitrary_input_does_not_panic(text in "(POST / HTTP/1.1\r\n)?(Transfer-Encoding: chunked\r\n)?[\r\n0-9f: ]{0,40}") {
            prop_assert!(parse_body(text.as_bytes()).is_none_or(|body| body.len() < text.len()));
        }
    }
}
