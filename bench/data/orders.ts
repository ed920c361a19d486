// Order events of about 1 KB, varied enough to deflate only about 6:1.

import type { Shape } from "./events.ts";
import { Random } from "./random.ts";

const TYPES = ["order.created", "order.paid", "order.paid", "order.shipped", "order.refunded"];
const GIVEN = "Ada Ben Chloe Dev Elif Farah Goran Hana Ivan Jun Kofi Lena Mateo Noor Olga Priya".split(" ");
const FAMILY = "Abe Berg Costa Diaz Evans Fischer Gupta Haddad Ito Jones Kim Lopez Meyer Novak Okafor Park".split(" ");
const STREETS = "Mill Station Church Park Harbour Garden Bridge Market".split(" ");
const KINDS = "Cotton Walnut Ceramic Linen Steel Leather Glass Wool".split(" ");
const THINGS = "lamp chair kettle blanket notebook backpack mirror planter".split(" ");
const PLACES = [
  ["US", "Portland", "USD"],
  ["DE", "Leipzig", "EUR"],
  ["GB", "Bristol", "GBP"],
  ["FR", "Nantes", "EUR"],
  ["JP", "Sapporo", "JPY"],
  ["BR", "Curitiba", "BRL"],
];

const FIRST_PLACED = Date.UTC(2026, 0, 1);

function item(random: Random) {
  const article = random.below(5000);
  return {
    id: `li_${random.hex(2)}`,
    sku: `A-${article}`,
    title: `${KINDS[article % 8]} ${THINGS[(article >> 3) % 8]}`,
    quantity: 1 + random.below(3),
    unit_price: (499 + 500 * (article % 20)) / 100,
    warehouse: random.pick(["north", "south"]),
  };
}

function order(n: number) {
  const random = new Random(n);
  const [given, family] = [random.pick(GIVEN), random.pick(FAMILY)];
  const [country, city, currency] = random.pick(PLACES);
  const customer = random.below(100_000);
  const items = Array.from({ length: 3 + random.below(5) }, () => item(random));
  return {
    order_id: n,
    reference: `ord_${random.hex(3)}`,
    placed_at: new Date(FIRST_PLACED + 1000 * n + random.below(1000)).toISOString(),
    channel: random.pick(["web", "web", "ios", "android"]),
    currency,
    total: Math.round(100 * items.reduce((sum, { quantity, unit_price }) => sum + quantity * unit_price, 0)) / 100,
    customer: {
      id: customer,
      name: `${given} ${family}`,
      email: `${given}.${family}${customer % 100}@example.com`.toLowerCase(),
      tier: random.pick(["free", "free", "plus", "pro"]),
    },
    shipping: {
      street: `${1 + random.below(200)} ${random.pick(STREETS)} Street`,
      postal_code: `${10_000 + random.below(90_000)}`,
      city,
      country,
      express: random.below(5) === 0,
    },
    payment: { method: random.pick(["card", "card", "wallet", "invoice"]), charge: `ch_${random.hex(2)}` },
    items,
  };
}

export const orders: Shape = {
  name: "orders",
  weight: 1,
  event: (n) => ({ type: TYPES[n % TYPES.length], payload: order(n) }),
  unique: "order_id",
  common: ["currency", "BRL"],
  numeric: "total",
  columns: `order_id bigint, reference text, placed_at timestamptz, channel text, currency text, total numeric,
    customer jsonb, shipping jsonb, payment jsonb, items jsonb`,
  row: order,
};
