//! The sample shop's database and invoice files.

use std::path::Path;

use anyhow::Result;
use restante_engine::Secret;
use sqlx::{Connection, PgConnection, PgPool};

/// Creates the shop, unless it is there from an earlier start.
pub async fn create(server: &PgPool, url: &Secret, uploads: &Path) -> Result<()> {
    if sqlx::query("select from pg_database where datname = 'shop'").fetch_optional(server).await?.is_none() {
        sqlx::raw_sql("create database shop").execute(server).await?;
    }
    let mut shop = PgConnection::connect(url.expose()).await?;
    if sqlx::query_scalar("select to_regclass('invoice') is null").fetch_one(&mut shop).await? {
        sqlx::raw_sql(include_str!("shop.sql")).execute(&mut shop).await?;
    }
    let invoices = sqlx::query_as::<_, (String, String)>(
        "select pdf_key, format('Invoice %s for %s: %s', number, name, total)
         from invoice join orders on orders.id = order_id join customer on customer.id = invoice.customer_id",
    );
    std::fs::create_dir_all(uploads.join("invoices"))?;
    for (key, line) in invoices.fetch_all(&mut shop).await? {
        std::fs::write(uploads.join(key), pdf(&line))?;
    }
    Ok(shop.close().await?)
}

/// A PDF of one page with one line.
fn pdf(line: &str) -> String {
    let text = format!("BT /F 16 Tf 72 760 Td ({line}) Tj ET");
    let objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Contents 4 0 R /Resources << /Font << /F 5 0 R >> >> >>",
        &format!("<< /Length {} >>\nstream\n{text}\nendstream", text.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ];
    let (mut pdf, mut offsets) = (String::from("%PDF-1.4\n"), String::new());
    for (index, object) in objects.iter().enumerate() {
        offsets += &format!("{:010} 00000 n \n", pdf.len());
        pdf += &format!("{} 0 obj\n{object}\nendobj\n", index + 1);
    }
    format!(
        "{pdf}xref\n0 6\n0000000000 65535 f \n{offsets}trailer\n<< /Size 6 /Root 1 0 R >>\nstartxref\n{}\n%%EOF\n",
        pdf.len()
    )
}
