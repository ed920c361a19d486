//! Users and tokens.

use axum::{Json, extract::Path, http::StatusCode};
use restante_engine::{
    Listing, Secret,
    accounts::{
        self, Account, AccountKind, links,
        tokens::{self, NewToken},
        users,
    },
    actor::Role,
    scheduler::Engines,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Created, Input, Link, Reply};
use crate::web::{failure::Problem, guard::Caller, site};

pub fn routes() -> OpenApiRouter<Engines> {
    OpenApiRouter::new()
        .routes(routes!(list_users, add_user))
        .routes(routes!(invite))
        .routes(routes!(reset_password))
        .routes(routes!(set_roles))
        .routes(routes!(disable_user))
        .routes(routes!(list_tokens, create_token))
        .routes(routes!(revoke_token))
}

/// List the users
#[utoipa::path(get, path = "/users", responses((status = 200, body = Listing<Account>)))]
async fn list_users(Caller { engine, actor }: Caller) -> Reply<Listing<Account>> {
    Ok(Json(accounts::list(&engine.db, &actor, AccountKind::User).await?.into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewUser {
    name: String,
    roles: Vec<Role>,
    #[schema(value_type = String)]
    password: Secret,
}

/// Add a user with a password
#[utoipa::path(post, path = "/users", request_body = NewUser, responses((status = 201, body = Account)))]
async fn add_user(Caller { engine, actor }: Caller, Input(new): Input<NewUser>) -> Created<Account> {
    Ok((StatusCode::CREATED, Json(users::add(&engine.db, &actor, &new.name, &new.roles, &new.password).await?)))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Invitation {
    name: String,
    roles: Vec<Role>,
}

fn created(link: links::Link) -> Created<Link> {
    Ok((StatusCode::CREATED, Json(Link { url: site::account_link(&link), expires_at: link.expires_at })))
}

/// Add a user who chooses a password by a one-time link
#[utoipa::path(post, path = "/invitations", request_body = Invitation, responses((status = 201, body = Link)))]
async fn invite(Caller { engine, actor }: Caller, Input(new): Input<Invitation>) -> Created<Link> {
    created(users::invite(&engine.db, &actor, &new.name, &new.roles).await?)
}

/// End a user's password and sessions, and make the one-time link by which they choose another
#[utoipa::path(post, path = "/users/{name}/reset", responses((status = 201, body = Link)))]
async fn reset_password(Caller { engine, actor }: Caller, Path(name): Path<String>) -> Created<Link> {
    created(users::reset_password(&engine.db, &actor, &name).await?)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Roles {
    roles: Vec<Role>,
}

/// Replace a user's roles
#[utoipa::path(put, path = "/users/{name}/roles", request_body = Roles, responses((status = 200, body = Account)))]
async fn set_roles(
    Caller { engine, actor }: Caller,
    Path(name): Path<String>,
    Input(new): Input<Roles>,
) -> Reply<Account> {
    Ok(Json(users::set_roles(&engine.db, &actor, &name, &new.roles).await?))
}

/// Disable a user
#[utoipa::path(delete, path = "/users/{name}", responses((status = 204)))]
async fn disable_user(Caller { engine, actor }: Caller, Path(name): Path<String>) -> Result<StatusCode, Problem> {
    accounts::disable(&engine.db, &actor, AccountKind::User, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List the tokens
#[utoipa::path(get, path = "/tokens", responses((status = 200, body = Listing<Account>)))]
async fn list_tokens(Caller { engine, actor }: Caller) -> Reply<Listing<Account>> {
    Ok(Json(accounts::list(&engine.db, &actor, AccountKind::Token).await?.into()))
}

#[derive(Serialize, ToSchema)]
struct Token {
    token: String,
}

/// Create a token; it is not shown again
#[utoipa::path(post, path = "/tokens", request_body = NewToken, responses((status = 201, body = Token)))]
async fn create_token(Caller { engine, actor }: Caller, Input(new): Input<NewToken>) -> Created<Token> {
    let token = tokens::create(&engine.db, &actor, &new).await?;
    Ok((StatusCode::CREATED, Json(Token { token: token.expose().into() })))
}

/// Revoke a token
#[utoipa::path(delete, path = "/tokens/{name}", responses((status = 204)))]
async fn revoke_token(Caller { engine, actor }: Caller, Path(name): Path<String>) -> Result<StatusCode, Problem> {
    accounts::disable(&engine.db, &actor, AccountKind::Token, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}
