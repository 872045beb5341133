//! Checks that endpoints reference existing entities, fields, enum values and roles.

use std::collections::HashSet;

use reqwest::header::HeaderName;

use super::database::format_field_path;
use super::report::{CheckReport, format_names, quote_name};
use super::technology::is_listed;
use crate::blueprint::model::{
    Api, Authentication, Catalog, Endpoint, NameMap, Route, Table, normalize_name,
};
use crate::text::normalize_keyword;

/// Query parameters that apply to any list, and need no entity field.
const LIST_PARAMETERS: &str = "limit offset page page_size per_page cursor sort order q search";

pub fn check_api(api: &Api, catalog: Option<&Catalog>, roles: &[String], report: &mut CheckReport) {
    if api.endpoints.is_empty() {
        report.add("`endpoints` is empty", "add the API's endpoints");
    }
    let known_roles: HashSet<_> = roles.iter().map(|role| normalize_keyword(role)).collect();
    let mut routes = HashSet::new();
    for endpoint in &api.endpoints {
        let title = quote_name(&endpoint.format_title());
        match Route::parse(&endpoint.path) {
            Some(route) => {
                report.check_names(&format!("{title} parameter"), &route.parameters);
                if !routes.insert((endpoint.method, route.shape)) {
                    report
                        .add(format!("{title} is defined twice"), "remove one, or change its path");
                }
            }
            None => {
                report.add(format!("{title} has a malformed path"), "use the form /orders/{id}")
            }
        }

        let allowed = if endpoint.public { &[][..] } else { &endpoint.roles };
        for role in allowed.iter().filter(|role| !known_roles.contains(&normalize_keyword(role))) {
            report.add(
                format!("{title} names the unknown role {}", quote_name(role)),
                format!(
                    "use confirmed roles ({}), or none for any authenticated user",
                    format_names(roles)
                ),
            );
        }
        if api.authentication == Authentication::None && (1..roles.len()).contains(&allowed.len()) {
            let message = format!(
                "{title} is restricted to {}, but `authentication` is `none`",
                format_names(allowed)
            );
            report.add(message, "set `authentication`, or make the endpoint public");
        }

        for status in endpoint.statuses.iter().filter(|status| !(100..600).contains(&status.code)) {
            report.add(
                format!("{title} has the status {}", status.code),
                "use a code from 100 to 599",
            );
        }
        for header in
            endpoint.headers.iter().filter(|header| HeaderName::try_from(&header.name).is_err())
        {
            report.add(
                format!("{title} has the invalid header {}", quote_name(&header.name)),
                "use letters, digits and `-`",
            );
        }
    }
    report.check_names("schema name", api.schemas.iter().map(|schema| &schema.name));
    let references = api.extra_fields.iter().map(|field| &field.schema).chain([&api.error_schema]);
    for name in references.filter(|name| !name.trim().is_empty() && api.find_schema(name).is_none())
    {
        report
            .add(format!("the schema {} is not defined", quote_name(name)), "add it to `schemas`");
    }
    if let Some(catalog) = catalog {
        let schema = SchemaIndex::new(api, catalog);
        api.endpoints.iter().for_each(|endpoint| schema.check_endpoint(endpoint, report));
        for shared in &api.schemas {
            let title = format!("the schema {}", quote_name(&shared.name));
            schema.check_fields(&title, &shared.entity, &shared.fields, report);
        }
    }
}

/// The entities, fields and enum values that an endpoint may reference.
struct SchemaIndex<'a> {
    api: &'a Api,
    catalog: &'a Catalog<'a>,
    extra_fields: NameMap<()>,
    enum_values: NameMap<NameMap<()>>,
}

impl<'a> SchemaIndex<'a> {
    fn new(api: &'a Api, catalog: &'a Catalog<'a>) -> Self {
        let enums = catalog.database.enums.iter();
        Self {
            api,
            catalog,
            extra_fields: NameMap::from_names(api.extra_fields.iter().map(|field| &field.name)),
            enum_values: enums
                .map(|definition| (&definition.name, NameMap::from_names(&definition.values)))
                .collect(),
        }
    }

    fn check_endpoint(&self, endpoint: &Endpoint, report: &mut CheckReport) {
        let filters = endpoint
            .filters
            .iter()
            .filter(|name| !is_listed(&normalize_name(name), LIST_PARAMETERS));
        let with_values = endpoint.enum_values.iter().map(|usage| &usage.field);
        let bodies = [&endpoint.request, &endpoint.response].into_iter();
        let bodies = bodies.filter(|names| self.api.find_body_schema(names).is_none());
        let names = bodies.flatten().chain(filters).chain(with_values);
        self.check_fields(&quote_name(&endpoint.format_title()), &endpoint.entity, names, report);
        if let Some(table) = self.catalog.find_table(&endpoint.entity) {
            self.check_enum_values(endpoint, table, report);
        }
    }

    fn check_fields<'n>(
        &self,
        title: &str,
        entity: &str,
        names: impl IntoIterator<Item = &'n String>,
        report: &mut CheckReport,
    ) {
        let table = self.catalog.find_table(entity);
        if table.is_none() && !entity.trim().is_empty() {
            let entities = format_names(self.catalog.tables.iter().map(|table| &table.entity.name));
            return report.add(
                format!("{title} names the unknown entity {}", quote_name(entity)),
                format!("the entities are {entities}"),
            );
        }
        let unknown: indexmap::IndexSet<_> = names
            .into_iter()
            .filter(|name| table.and_then(|table| table.find_field(name)).is_none())
            .filter(|name| !self.extra_fields.contains(name))
            .collect();
        if unknown.is_empty() {
            return;
        }
        let hint = table.map_or("set its `entity`".into(), |Table { entity, .. }| {
            let fields = format_names(entity.fields.iter().map(|field| &field.name));
            format!("use the fields of {} ({fields})", quote_name(&entity.name))
        });
        report.add(
            format!("{title} names unknown fields, {}", format_names(unknown)),
            format!("{hint}, or declare them in `extra_fields`"),
        );
    }

    fn check_enum_values(&self, endpoint: &Endpoint, table: &Table, report: &mut CheckReport) {
        for used in &endpoint.enum_values {
            let Some(field) = table.find_field(&used.field) else { continue };
            let Some(definition) = self.catalog.resolve_enum(field) else { continue };
            let Some(known) = self.enum_values.get(&definition.name) else { continue };
            let unknown: Vec<_> =
                used.values.iter().filter(|value| !known.contains(value)).collect();
            if !unknown.is_empty() {
                let (title, name) =
                    (quote_name(&endpoint.format_title()), quote_name(&definition.name));
                report.add(
                    format!(
                        "{title} uses {} for {}",
                        format_names(unknown),
                        format_field_path(table, field)
                    ),
                    format!(
                        "use only the values of the enum {name}, {}",
                        format_names(&definition.values)
                    ),
                );
            }
        }
    }
}
