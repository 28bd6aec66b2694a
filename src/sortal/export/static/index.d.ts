// Written by `sortal export`, which replaces this file.

export type Label = string | number | boolean;

/** A label, a path that may be cut short or, from a multi-label model, a list of labels. */
export type Predicted = Label | Label[];

/** A text, or an object with each of the model's columns. A value that is not known is null. */
export type Row = string | null | object;

export interface Prediction {
  predicted: Predicted;
  confidence: number;
  /** Whether the answer falls under the model's promised precision. It is true without one. */
  accepted: boolean;
}

export interface RankedPrediction extends Prediction {
  /** The best labels, best first. A label tree gives 32 at most. */
  ranking: { label: Label; probability: number }[];
}

export interface Model {
  readonly labels: Label[];
  readonly multiLabel: boolean;
  /** The names of a row's columns. All are empty for a model trained on plain texts. */
  readonly columns: { text: string[]; categories: string[]; numbers: string[] };
  classify(row: Row): Prediction;
  classify(row: Row, options: { top: number }): RankedPrediction;
  predict(rows: Iterable<Row>): Prediction[];
  predict(rows: Iterable<Row>, options: { top: number }): RankedPrediction[];
}

export type Source =
  | ArrayBuffer
  | ArrayBufferView
  | Blob
  | Response
  | URL
  | string
  | WebAssembly.Module;

/** Loads `source` or, without one, the model.wasm beside this file. */
export function load(source?: Source | Promise<Source>): Promise<Model>;
