/** Shows what stands between backticks as code. */
export const Sentence = ({ text }: { text: string }) =>
  text.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? <code key={at}>{piece}</code> : piece));
