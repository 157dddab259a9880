import { refusalOf, type Schema } from "../api/client";

/** `fetch` cannot tell how far an upload has come. */
export function sendFile(
  file: File,
  onProgress: (share: number) => void,
  signal: AbortSignal,
): Promise<Schema["Uploaded"]> {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", `/api/uploads?${new URLSearchParams({ file: file.name })}`);
    request.setRequestHeader("content-type", "application/octet-stream");
    request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    request.onloadend = () =>
      request.status === 200
        ? resolve(JSON.parse(request.responseText) as Schema["Uploaded"])
        : reject(refusalOf(request.status, request.responseText));
    signal.addEventListener("abort", () => request.abort());
    request.send(file);
  });
}
