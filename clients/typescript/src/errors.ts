/** Errors that a caller can act on. Each message gives a cause and a next step, never a secret. */
export class HushrecError extends Error {}

/** A value or setting that the caller gave cannot be used. */
export class InputError extends HushrecError {
  override name = "InputError";
}

/** Stored or received bytes are damaged, of another kind or of an unknown version. */
export class FormatError extends HushrecError {
  override name = "FormatError";
}

/** A role declined. `cause` is stable, for programs; the message is for people. */
export class Refusal extends HushrecError {
  override name = "Refusal";
  override cause: string;

  constructor(cause: string, message: string) {
    super(message);
    this.cause = cause;
  }

  /** Whether the same request may succeed a little later. */
  get passing(): boolean {
    return this.cause === "rate-limited" || this.cause === "unavailable";
  }
}

export function refused(error: unknown, cause: string): boolean {
  return error instanceof Refusal && error.cause === cause;
}
