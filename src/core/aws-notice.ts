/** The SDK's notice about future releases would break the log's JSON lines. */
export function silenceAwsNotice(): void {
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true'
}
