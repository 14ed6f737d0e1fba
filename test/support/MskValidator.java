import java.net.URI;
import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.time.OffsetDateTime;
import java.time.format.DateTimeFormatter;
import java.util.*;
import javax.security.auth.callback.*;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.*;

/** Has a broker take MSK's tokens for eu-west-1 until they expire. The access key's id is the user. It checks no signature. */
public class MskValidator implements AuthenticateCallbackHandler {
  record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
      implements OAuthBearerToken {}

  public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
    if (!(callbacks[0] instanceof OAuthBearerValidatorCallback check)) throw new UnsupportedCallbackException(callbacks[0]);
    var url = URI.create(new String(Base64.getUrlDecoder().decode(check.tokenValue())));
    var query = new HashMap<String, String>();
    for (var pair : url.getRawQuery().split("&"))
      query.put(pair.split("=")[0], URLDecoder.decode(pair.split("=")[1], StandardCharsets.UTF_8));
    var signedAt = OffsetDateTime.parse(query.get("X-Amz-Date"), DateTimeFormatter.ofPattern("yyyyMMdd'T'HHmmssX"));
    long end = (signedAt.toEpochSecond() + Long.parseLong(query.get("X-Amz-Expires"))) * 1000;
    if (end < System.currentTimeMillis() || !url.getHost().equals("kafka.eu-west-1.amazonaws.com"))
      check.error("invalid_token", null, null);
    else check.token(new Token(check.tokenValue(), Set.of(), end, query.get("X-Amz-Credential").split("/")[0], null));
  }

  public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> entries) {}

  public void close() {}
}
