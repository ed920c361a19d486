-- A small shop. Its customers are numbered, not named: none of them is a person.

create table customer (
    id      integer primary key,
    name    text not null,
    email   text not null unique,
    country text not null,
    tier    text not null,
    joined  date not null
);
create table orders (
    id          integer primary key,
    customer_id integer not null references customer,
    placed_at   timestamptz not null,
    total       numeric(10, 2) not null default 0,
    note        text
);
create table order_line (
    order_id integer not null references orders,
    sku      text not null,
    quantity integer not null,
    price    numeric(10, 2) not null
);
create table invoice (
    number      text primary key,
    customer_id integer not null references customer,
    order_id    integer not null references orders,
    pdf_key     text not null
);
create table mail_queue (
    id  bigint generated always as identity primary key,
    job jsonb not null
);

select setseed(0.42);

insert into customer
select n, 'Customer ' || n, 'customer' || n || '@example.com',
       (array['US', 'DE', 'GB', 'FR', 'JP', 'BR'])[1 + n % 6], (array['free', 'pro', 'team'])[1 + n % 3],
       current_date - 30 - n * 7
from generate_series(1, 60) n;

insert into orders (id, customer_id, placed_at, note)
select 1000 + n, 1 + floor(random() * 60), now() - random() * interval '300 days',
       case when n % 9 = 0 then 'Leave at the "side" door, please' end
from generate_series(1, 600) n;

insert into order_line
select id, chr(65 + floor(random() * 6)::int) || '-' || line, 1 + floor(random() * 4), round((5 + random() * 120)::numeric, 2)
from orders, generate_series(1, 1 + id % 4) line;

update orders set total = (select sum(quantity * price) from order_line where order_id = orders.id);

insert into invoice select 'INV-' || id, customer_id, id, 'invoices/' || id || '.pdf' from orders;
