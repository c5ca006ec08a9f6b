/** All that a device must never lose of what it has said. */
import { random } from "../../crypto/masks.ts";
import { hex } from "../../formats.ts";
import { PRIME } from "../../models/catalogue/tally.ts";
import type { Ledger } from "../ledger.ts";
import { slot } from "../store.ts";
import type { Account } from "./attendance.ts";

/** Numbers of the last events said to the pulse, to the live training `plan`, and before it. */
export type Marks = {
  pulse: number;
  training: number;
  earlier: number;
  pulses: number;
  salt: number;
  plan: string;
};

export type Books = {
  accounts: Account[];
  ledger: Ledger;
  marks: Marks;
  retired: boolean;
  /** Random. With `others`, it lets an import count each device's spending once. */
  name: string;
  /** What they have added to: the total for life, that from before its limit, and exact rounds. */
  others: Record<string, number[]>;
};

export const BOOKS = slot<Books>("ledger", () => {
  const salt = 1 + (new Uint32Array(random(4).buffer)[0] % (PRIME - 1));
  return {
    accounts: [],
    ledger: { lifetime: 0, debits: [], revision: 0 },
    marks: { pulse: 0, training: 0, earlier: 0, pulses: 0, salt, plan: "" },
    retired: false,
    name: hex(random(16)),
    others: {},
  };
});
