//! An endpoint's path, parsed into literal text and parameters.

pub struct Route {
    /// The path with `{}` for each parameter. Paths with equal `shape` match the same requests.
    pub shape: String,
    pub parameters: Vec<String>,
}

impl Route {
    /// Also accepts the unambiguous forms `orders/:id` and `/orders?status=paid`.
    pub fn parse(path: &str) -> Option<Self> {
        let path = path.trim().split('?').next()?;
        if path.contains(|c: char| c.is_whitespace() || c.is_control() || c == '#')
            || path.contains("://")
        {
            return None;
        }
        let mut route = Self { shape: String::new(), parameters: Vec::new() };
        for segment in path.strip_prefix('/').unwrap_or(path).split('/') {
            route.shape.push('/');
            match segment.strip_prefix(':') {
                Some(name) => route.push_parameter(name)?,
                None => route.push_segment(segment)?,
            }
        }
        Some(route)
    }

    fn push_segment(&mut self, mut rest: &str) -> Option<()> {
        while let Some(brace) = rest.find(['{', '}']) {
            let (name, after) = rest[brace..].strip_prefix('{')?.split_once('}')?;
            self.shape.push_str(&rest[..brace]);
            self.push_parameter(name)?;
            rest = after;
        }
        self.shape.push_str(rest);
        Some(())
    }

    fn push_parameter(&mut self, name: &str) -> Option<()> {
        let is_identifier = name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'));
        (is_identifier && !name.is_empty()).then(|| {
            self.shape.push_str("{}");
            self.parameters.push(name.into());
        })
    }

    /// Returns the OpenAPI path template, such as `/orders/{id}`.
    pub fn to_template(&self) -> String {
        let mut names = self.parameters.iter().map(|name| format!("{{{name}}}"));
        let with_name = |fixed: &str| fixed.to_owned() + &names.next().unwrap_or_default();
        self.shape.split("{}").map(with_name).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_normalizes_or_rejects_path() {
        for (path, expected) in [
            ("/", Some("/")),
            ("orders/:id", Some("/orders/{id}")),
            (" /orders?status=paid", Some("/orders")),
            ("/files/{name}.{kind}:copy", Some("/files/{name}.{kind}:copy")),
            ("/orders/{id", None),
            ("/orders/id}", None),
            ("/orders/{}", None),
            ("/orders/{id:int}", None),
            ("GET /orders", None),
            ("https://example.com/orders", None),
        ] {
            assert_eq!(
                Route::parse(path).map(|route| route.to_template()).as_deref(),
                expected,
                "{path}"
            );
        }
    }
}
