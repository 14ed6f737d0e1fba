export default function build({ options, ...context }) {
  return options.build(context)
}
