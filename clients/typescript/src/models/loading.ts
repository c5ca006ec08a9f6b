/** Opening a served model. */
import * as v from "valibot";
import { Catalogue } from "../data/catalogue.ts";
import type { Scale } from "../data/scale.ts";
import { FormatError, Refusal } from "../errors.ts";
import { format, parsed, whole } from "../formats.ts";
import { same } from "../numbers.ts";
import { packedShapes } from "./catalogue/packing.ts";
import { FactorModel } from "./factors/model.ts";
import { factorShapes } from "./factors/tastes.ts";
import { ARRAYS, FIGURES, fitted, type Shapes, shaped } from "./learner.ts";
import type { Model } from "./model.ts";
import { RankingModel } from "./ranking/model.ts";
import { scoringShapes } from "./ranking/scoring.ts";

const MODEL = format(
  "model",
  2,
  v.object({ model: v.string(), settings: v.unknown(), figures: FIGURES, parameters: ARRAYS }),
);
const NEVER_NEGATIVE = ["floor", "rarities", "item_variances", "variance_shares"];

/** It has no items until it is put `over` a shelf. */
export function modelFromBytes(
  data: Uint8Array,
  policy: { models: string[]; scale: Scale | null },
): Model {
  const { model, settings, figures, parameters } = MODEL.decode(data);
  const runs = model === "ranking" || (model === "factors" && figures.scale);
  if (!(runs && policy.models.includes(model) && same(figures.scale, policy.scale))) {
    throw new Refusal(
      "not-allowed",
      `this device does not use the served "${model.slice(0, 40)}" model, or its scale`,
    );
  }
  const { rank } = parsed("model", v.object({ rank: whole(1, 512) }), settings);
  const [rows, tags, variances] = ["keys", "tags", "item_variances"].map(
    (name) => parameters[name]?.data.length ?? 0,
  );
  const shapes: Shapes =
    model === "ranking"
      ? scoringShapes(rows, tags, rank)
      : {
          ...factorShapes(rows || 1, rank, variances > rows ? rank : 1),
          ...packedShapes("tag_rows", tags, 1 + rank),
          ...shaped("tags rarities", tags),
          usual: [1 + rank],
          popularity: [rows],
          trust: [],
        };
  const arrays = fitted("model", parameters, { ...shapes, newest: [] });
  if (
    arrays.error?.[0] <= 0 ||
    NEVER_NEGATIVE.some((name) => arrays[name]?.some((each) => each < 0))
  ) {
    throw new FormatError("the model's numbers are damaged; train it again");
  }
  return new (model === "ranking" ? RankingModel : FactorModel)(arrays, figures, new Catalogue([]));
}
