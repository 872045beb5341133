//! Renders the rules that contain a model's SQL. An invalid rule is omitted; the checks report it.

use super::dialect::Dialect;
use crate::blueprint::model::{
    Catalog, Engine, Exclusion, Field, FieldType, Index, ResolvedIndex, SqlExpression, SqlToken,
    Table,
};

pub struct TableRules<'t, 'a> {
    engine: Engine,
    table: &'t Table<'a>,
    dialect: Dialect,
}

impl<'t, 'a> TableRules<'t, 'a> {
    pub fn new(catalog: &Catalog, table: &'t Table<'a>, dialect: Dialect) -> Self {
        Self { engine: catalog.database.engine, table, dialect }
    }

    pub fn render_default(&self, field: &Field) -> Option<String> {
        Some(format!(" DEFAULT {}", self.render_expression(&field.get_default_sql()?)?))
    }

    /// Returns the `CHECK` and `EXCLUDE` clauses of `CREATE TABLE`.
    pub fn render_constraints(&self) -> Vec<String> {
        let entity = self.table.entity;
        let checks = entity.checks.iter().filter_map(|check| self.render_expression(check));
        let exclusions = entity.exclusions.iter().filter(|_| self.dialect == Dialect::Postgresql);
        checks
            .map(|check| format!("CHECK {check}"))
            .chain(exclusions.filter_map(|exclusion| self.render_exclusion(exclusion)))
            .collect()
    }

    /// Returns each partial index with its `WHERE` clause.
    pub fn resolve_partial_indexes(&self) -> Vec<(ResolvedIndex<'a>, String)> {
        let resolved = self.iter_partial_indexes().filter_map(|index| {
            let fields = self.table.find_fields(&index.fields).filter(|list| !list.is_empty())?;
            let where_clause = self.render_where_clause(&index.condition)?;
            Some((ResolvedIndex { fields, unique: index.unique }, where_clause))
        });
        resolved.collect()
    }

    /// `FORCE` applies the policy to the table's owner, which is usually the application's role.
    pub fn create_policy(&self) -> Option<String> {
        let condition = self.render_expression(&self.table.entity.row_policy)?;
        let name = self.dialect.format_table_name(self.table);
        (self.dialect == Dialect::Postgresql).then(|| {
            format!(
                "ALTER TABLE {name} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;\n\
                 CREATE POLICY row_policy ON {name} USING {condition};"
            )
        })
    }

    /// Describes the rules for which the engine has no syntax.
    pub fn list_unsupported(&self) -> Vec<String> {
        let (entity, mut rules) = (self.table.entity, Vec::new());
        if self.dialect == Dialect::Mysql {
            rules.extend(self.iter_partial_indexes().map(Index::describe));
        }
        if self.dialect != Dialect::Postgresql {
            rules.extend(entity.exclusions.iter().map(Exclusion::describe));
            rules.extend(entity.describe_policy());
        }
        rules.iter().map(|rule| format!("{}: {rule}", entity.name)).collect()
    }

    fn iter_partial_indexes(&self) -> impl Iterator<Item = &'a Index> {
        self.table.entity.indexes.iter().filter(|index| index.is_partial())
    }

    fn render_exclusion(&self, exclusion: &Exclusion) -> Option<String> {
        let (fields, bounds) = self.table.resolve_exclusion(exclusion).ok()?;
        let (function, prefix) = match bounds[0].kind {
            FieldType::Timestamp => ("tstzrange", ""),
            FieldType::Date => ("daterange", ""),
            // PostgreSQL has no range type for times of day.
            FieldType::Time => ("tsrange", "DATE '2000-01-01' + "),
            FieldType::Decimal => ("numrange", ""),
            _ => ("int8range", ""),
        };
        let format_column = |field: &Field| self.dialect.format_columns(&[field]);
        let [start, end] = bounds.map(format_column);
        let equalities: String =
            fields.iter().map(|field| format_column(field) + " WITH =, ").collect();
        Some(format!(
            "EXCLUDE USING gist ({equalities}{function}({prefix}{start}, {prefix}{end}) WITH &&){}",
            self.render_where_clause(&exclusion.condition)?
        ))
    }

    fn render_where_clause(&self, condition: &str) -> Option<String> {
        match condition.trim() {
            "" => Some(String::new()),
            condition => Some(format!(" WHERE {}", self.render_expression(condition)?)),
        }
    }

    /// Returns `sql` in parentheses, with each column quoted as in `CREATE TABLE`.
    fn render_expression(&self, sql: &str) -> Option<String> {
        let expression = SqlExpression::parse(sql, self.engine).ok()?;
        let tokens = expression.tokens.iter().enumerate().map(|(index, token)| {
            let field =
                expression.get_column_name(index).and_then(|name| self.table.find_field(name));
            match (field, *token) {
                (Some(field), _) => self.dialect.format_columns(&[field]),
                (None, SqlToken::Identifier(name)) => self.dialect.quote_identifier(name),
                (
                    None,
                    SqlToken::Word(text) | SqlToken::Literal(text) | SqlToken::Operator(text),
                ) => text.into(),
                (None, SqlToken::Whitespace) => " ".into(),
            }
        });
        Some(format!("({})", tokens.collect::<String>()))
    }
}
